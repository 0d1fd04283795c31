/* A file as it was at one moment: its bytes and its metadata. These functions block. */
#pragma once

#include "agent/files/path.h"

enum snapshot_flags {
    SNAPSHOT_MAY_BE_ABSENT = 1,
    SNAPSHOT_NO_FOLLOW = 2, /* of a symbolic link, take the link: its bytes are its target */
    SNAPSHOT_NO_BYTES = 4,
};

struct snapshot {
    bool exists;
    bool has_bytes;
    struct stat st;
    struct buf bytes;
};

/* Refuses anything but a regular file, without opening it, and any file over MAX_FILE_BYTES. */
int snapshot_take(const struct path *path, unsigned flags, struct snapshot *snapshot,
                  struct error *err);
void snapshot_release(struct snapshot *snapshot);
#define AUTO_SNAPSHOT CLEANUP(snapshot_release)

/* Returns a descriptor for reading a regular file of any size. */
int snapshot_open(const struct path *path, struct stat *st, struct error *err);

int snapshot_fail_too_large(const struct path *path, struct error *err);

/* Fails unless the bytes have this hash. NULL accepts anything. */
int snapshot_expect(const struct snapshot *snapshot, const struct path *path, const char *sha256,
                    struct error *err);
