/*
 * Reaches paths in the workspace one folder at a time, so that they may be of any length, and never
 * through a symbolic link or into another mount. The folders of the last path stay open.
 */
#pragma once

#include "lib/protocol/checkpoint.h"

#include <limits.h>
#include <sys/stat.h>

struct cursor {
    bool writes; /* missing folders are made, and read-only ones are writable while it is in them */
    dev_t device;
    size_t depth;
    struct cursor_level {
        int fd;
        size_t path_len;
        mode_t mode_to_restore; /* or 0 */
    } levels[CHECKPOINT_DEPTH_MAX];
    struct buf path;
    char name[NAME_MAX + 1];
};

/* Zero it first. An int here is 0, a descriptor or a negative errno. */
int cursor_open(struct cursor *cursor, bool writes);
void cursor_close(struct cursor *cursor);
#define AUTO_CURSOR CLEANUP(cursor_close)

/* Lends the folder that holds `path`, and leaves the last name in `name`. A mount is -EXDEV. */
int cursor_enter(struct cursor *cursor, struct slice path);

/*
 * Describes what has that name, or `folder` itself if the name is "". It sets all but the path, a
 * link's target and the flags. A socket or a device is -ENOENT, as if it were not there.
 */
int cursor_describe(const struct cursor *cursor, int folder, const char *name,
                    struct file_entry *entry, int64_t *allocated);

/* chmod, for a descriptor that may be an O_PATH one. */
int cursor_set_mode(int fd, mode_t mode);
