/*
 * Changing files: all of a set, or none. These functions block.
 *
 * A file is replaced by renaming a finished copy over it, with the same mode, owner and extended
 * attributes, at the end of any symbolic links. Where that would break something (a hard link, a
 * mount point, an owner that cannot be given) it is overwritten in place, and put back on failure.
 */
#pragma once

#include "agent/files/snapshot.h"

/* What is at a path. One that does not exist is deleted: a folder with all that is in it. */
struct version {
    bool exists, is_link;
    bool set_mode;
    mode_t mode;             /* if it is to be set, or `like` is */
    const struct stat *like; /* for a new file: whose owner and mode to take; may be NULL */
    struct buf bytes;        /* of a link, its target */
};

struct change {
    const struct path *path;
    const struct snapshot *before; /* if it has bytes and the file no longer matches, that fails */
    const struct version *after;
};

int change_commit(const struct change *changes, size_t count, struct error *err);
