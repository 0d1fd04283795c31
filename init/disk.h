/*
 * The disk's watcher, for a workstation that has no berth-outer to run it. It is a thread of PID 1,
 * which nothing in the container can stop or kill.
 */
#pragma once

#include "lib/base/error.h"

/* Does nothing unless DISK_VARIABLE asks for it. It must come before init's first child. */
int disk_start_watcher(struct error *err);

/* Call whenever init has woken, since that may be to start something. */
void disk_wake_watcher(void);
