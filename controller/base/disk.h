/* BERTH_DISK and BERTH_DISK_RESERVE. Each workstation has a watcher that enforces them. */
#pragma once

#include "controller/base/record.h"

/* The value of DISK_VARIABLE for a runtime that is being made. It lasts until the next call. */
const char *disk_variable(const struct record *record);

/*
 * For what the controller itself stores: fails with -ENOSPC, in words for the owner, if writing
 * `bytes` more in `folder` would take from the reserve. It costs one statfs.
 */
int disk_check_room(const char *folder, int64_t bytes, struct error *err);
