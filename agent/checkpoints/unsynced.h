/*
 * What an undo has changed and must put on the disk before it is reported as done. A few files and
 * folders are synced one by one. For more, the whole file system is, which is quicker by then.
 */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

#define UNSYNCED_MAX 128

/* Zeroed is empty. */
struct unsynced {
    int fds[UNSYNCED_MAX];
    size_t count;
    ino_t last_folder;
    bool has_more;
};

void unsynced_add_file(struct unsynced *unsynced, int fd);

/* `folder` may be an O_PATH descriptor. */
void unsynced_add_folder(struct unsynced *unsynced, int folder);

/* Returns 0 or a negative errno. */
int unsynced_flush(struct unsynced *unsynced);

void unsynced_release(struct unsynced *unsynced);
