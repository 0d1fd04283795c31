/* The disk's watcher as berth-outer's child, once it has no privilege: see init/outer/disk.h. */
#pragma once

#include "lib/disk/watcher.h"

/* What it sends its parent, as one byte. Each but the first is answered with an int64_t. */
enum errand {
    ERRAND_READY,
    ERRAND_SET_ALARM,
    ERRAND_CLEAR_ALARM,
    ERRAND_READ_QUOTA,
    ERRAND_TIGHTEN_QUOTA,
    ERRAND_LOOSEN_QUOTA,
};

/* Fills in the functions of `setup`. Returns only if the workstation must be ended. */
int disk_child_run(struct watcher_setup *setup, bool has_quota, int parent, int listener,
                   struct error *err);
