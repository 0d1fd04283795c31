/*
 * One file, folder or link on its way from a source (walker.h, unpacker.h) to a sink (writer.h,
 * packer.h). Its ids are those that the workstation sees. A part's entries come together, its top
 * first, and each folder right before what is in it.
 */
#pragma once

#include "lib/base/buf.h"

#include <sys/stat.h>

#define ENTRY_PATH_MAX (32 * KIB)
#define ENTRY_DEPTH_MAX 1024
#define ENTRY_ATTRIBUTES_MAX (256 * KIB)
#define ENTRY_CHUNK_MAX (256 * KIB)

/* For messages: "home/.ssh/config". */
#define ENTRY_FORMAT "%s/%.300s"
#define ENTRY_ARG(entry) part_names[(entry)->part], (entry)->path

enum part {
    PART_WORKSPACE,
    PART_HOME,
    PART_DOCKER,
    PART_SYSTEM, /* an overlay's upper folder */
    PART_IMAGE,  /* the files that it lies on */
    PARTS
};

/* As an archive has them. */
extern const char *const part_names[PARTS];

struct chunk {
    int64_t offset;
    struct slice data;
};

struct file_entry {
    enum part part;
    const char *path; /* from the top of its part, which is "" */
    const char *link; /* a symbolic link's text, or the path of an earlier name of this file */
    bool is_hard_link;
    mode_t mode;
    uint32_t uid, gid;
    dev_t device;
    int64_t size;
    struct timespec modified;
    struct slice attributes; /* see attributes.h */

    /* A regular file's content is in `fd`; or, if that is -1, comes in chunks until one is empty.
     */
    int fd;
    int (*read)(void *context, struct chunk *chunk, struct error *err);
    void *context;
};

struct sink {
    int (*add)(struct sink *sink, const struct file_entry *entry, struct error *err);
};

bool entry_has_content(const struct file_entry *entry);

/* Any device node but the one by which overlayfs notes that a file was deleted. */
bool entry_is_device(const struct file_entry *entry);

/* Whether the text is one step of a path, which goes down. */
bool entry_is_name(struct slice text);

/* Moves [*start, *end) to the file's next run of data after *end. False if there is none. */
bool entry_next_extent(const struct file_entry *entry, int64_t *start, int64_t *end);

/* Where a part is in a workspace's storage, for the caller to free. */
char *part_folder(enum part part, const char *storage, const char *system);
