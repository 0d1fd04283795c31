/*
 * Makes entries in a new workspace's storage. This runs with privilege, and trusts none of them.
 *
 * Each is made under a plain name, which must be free, in a folder that the writer has just made
 * and still has open. So no path is resolved, and no link can be on the way. It makes no device
 * node, and sets only the owners and attributes that attributes.h lets through.
 */
#pragma once

#include "init/copier/content.h"

/* A folder gets its owner, mode and time once it is full. */
struct open_folder {
    int fd;
    struct file_entry entry;
    struct buf attributes;
    size_t path_len;
};

struct writer {
    struct sink sink;
    const char *storage, *system;
    bool takes[PARTS], has[PARTS]; /* the entries of a part that it does not take are dropped */
    struct room room;

    struct open_folder folders[ENTRY_DEPTH_MAX + 1];
    size_t depth;
    struct buf path; /* of the last of them */
};

/* `system` may be NULL. */
struct writer *writer_new(const char *storage, const char *system, bool takes_image,
                          struct space_limits limits);

/* Returns once all is on the disk. */
int writer_finish(struct writer *writer, struct error *err);

void writer_free(struct writer *writer);
DEFINE_AUTO(struct writer *, writer_free)
