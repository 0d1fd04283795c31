/*
 * Keeps the audit trail out of the host's reserve. Once the disk is down to that, the trail may
 * grow by as much as a workspace may. After that, whatever would add to it is refused, since the
 * other choices are to act unrecorded, or to let a flood of calls push older entries out.
 */
#pragma once

#include "lib/base/error.h"

/* Call it with the size of each entry that is written. */
void audit_room_take(size_t bytes);

/* Fails with -ENOSPC while it has used its allowance up. Otherwise it costs no system call. */
int audit_room_check(struct error *err);
