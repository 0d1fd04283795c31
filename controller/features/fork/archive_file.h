/*
 * The file that `berth workspace save` writes. It has mode 0600, and has its name only once it is
 * whole and on the disk. "-" is standard output.
 */
#pragma once

#include "lib/base/slice.h"
#include "lib/base/temporary.h"

struct archive_file {
    int fd;
    const char *path;
    bool may_replace;
    char *folder;         /* NULL for standard output */
    char *temporary_path; /* while the file has that name */
    struct temporary temporary;
    int64_t size, room_until;
};

#define ARCHIVE_FILE_NONE ((struct archive_file){.fd = -1})

int archive_file_open(struct archive_file *file, const char *path, bool may_replace,
                      struct error *err);

/* It keeps the disk's reserve. */
int archive_file_write(struct archive_file *file, struct slice bytes, struct error *err);
int archive_file_finish(struct archive_file *file, struct error *err);

/* Nothing is left of one that was not finished. */
void archive_file_close(struct archive_file *file);
#define AUTO_ARCHIVE_FILE CLEANUP(archive_file_close)
