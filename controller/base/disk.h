/* BERTH_DISK and BERTH_DISK_RESERVE. Each workstation has a watcher that enforces them. */
#pragma once

#include "controller/base/record.h"
#include "lib/disk/space.h"

/* The value of DISK_VARIABLE for a runtime that is being made. It lasts until the next call. */
const char *disk_variable(const struct record *record);

/*
 * For what the controller itself stores: fails with -ENOSPC, in words for the owner, if writing
 * `bytes` more in `folder` would take from the reserve. It costs one statfs.
 */
int disk_check_room(const char *folder, int64_t bytes, struct error *err);

/* How much can be written there before that; 0 if it cannot be told. */
int64_t disk_room(const char *folder);

/* The parts of disk_check_room. `name` says whose disk it is, and the reserve is for space_of. */
int64_t disk_reserve(void);
int disk_read_space(const char *folder, struct space *space, struct error *err);
int disk_check_space(const char *name, const struct space *space, int64_t bytes, struct error *err);

/* For a long write, which may be on another thread. It looks at the disk once in each MiB. */
struct disk_guard {
    const char *folder;
    int64_t reserve, unchecked;
};
struct disk_guard disk_guard_of(const char *folder);

/* Call it with a struct disk_guard before each write. It fails as disk_check_room does. */
int disk_guard_take(void *guard, int64_t bytes, struct error *err);
