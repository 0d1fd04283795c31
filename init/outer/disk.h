/*
 * The disk's watcher (lib/disk/watcher.h), as a child that joins the workstation's user namespace
 * and no other. So it has no privilege on the host, and nothing inside can see or signal it. For
 * the few things that take privilege it sends PID 1 a byte.
 */
#pragma once

#include "lib/base/error.h"

#include <signal.h>

#define DISK_STAGED "disk" /* in STAGE, for DISK_FOLDER */

/* Before the workstation's first process, which inherits a filter that the watcher must not. */
int disk_fork_watcher(struct error *err);

/* Once all is staged. When it returns, the limits hold. */
int disk_start_watching(pid_t init, struct error *err);

/* In `enter`, whose command the watcher would otherwise neither wake for nor be asked by. */
int disk_admit_command(struct error *err);

/* In PID 1. Returns whether the signal was for this module. */
bool disk_handle_signal(int number);

/* The workstation must not outlive it. */
bool disk_is_watcher(pid_t pid);
