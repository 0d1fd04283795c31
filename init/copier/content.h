/* Writes the content of new files, within BERTH_DISK and the disk's reserve. Holes stay holes. */
#pragma once

#include "init/copier/entry.h"
#include "lib/disk/space.h"

struct room {
    struct space_limits limits;
    int disk;       /* any descriptor on the file system that is being written to */
    int64_t used;   /* as the disk's watcher would count it */
    int64_t credit; /* what may be written before the disk is asked again */
};

/* Before that much is written. */
int content_take_room(struct room *room, int64_t bytes, struct error *err);

/* `fd` is new, and SPACE_OF_INODE has been taken for it. */
int content_write(const struct file_entry *entry, int fd, struct room *room, struct error *err);
