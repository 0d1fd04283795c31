/*
 * Changing files: all of a set, or none. These functions block.
 *
 * A file is replaced by renaming a finished copy over it, with the same mode, owner and extended
 * attributes, at the end of any symbolic links. Where that would break something (a hard link, a
 * mount point, an owner that cannot be given) it is overwritten in place, and put back on failure.
 */
#pragma once

#include "agent/files/snapshot.h"

enum change_kind {
    CHANGE_WRITE,
    CHANGE_SYMLINK, /* `bytes` is its target */
    CHANGE_DELETE,  /* a folder goes with all that is in it */
};

struct change {
    enum change_kind kind;
    const struct path *path;
    const struct snapshot *before; /* if it has bytes and the file no longer matches, that fails */
    struct slice bytes;
    bool set_mode;
    mode_t mode;
    const struct stat *like; /* for a new file: whose owner and mode to take; may be NULL */
};

int change_commit(const struct change *changes, size_t count, struct error *err);
