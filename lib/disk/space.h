/* The room on a file system, and how much of it is kept free. */
#pragma once

#include "lib/base/slice.h"

#include <sys/statfs.h>

/* The least that a file or folder counts for, so that empty ones are not free. */
#define SPACE_OF_INODE ((int64_t)4096)

/* What is left to whoever did not fill the disk is this share of the reserve. */
#define SPACE_ALLOWANCE_SHARE 16

/* A quota refuses the write that would cross it, so a use this close to it is at the limit. */
#define SPACE_QUOTA_EDGE ((int64_t)MIB)

struct space_limits {
    int64_t limit, reserve; /* as in DISK_VARIABLE */
};

struct space {
    int64_t size, reserve;
    int64_t free;   /* or, if inodes are scarcer, the same share of the size as is left of them */
    int64_t weight; /* then, how much of that a byte of SPACE_OF_INODE takes; otherwise 1 */
    int64_t level; /* falls by all that is written and by each new inode; only its changes matter */
};

/* Reads the value of DISK_VARIABLE. Returns 0 or a negative errno. */
int space_parse_limits(struct slice text, struct space_limits *limits);

struct space space_of(const struct statfs *fs, int64_t reserve);

/* Of the file system that holds `fd`. Returns 0 or a negative errno. */
int space_read(int fd, int64_t reserve, struct space *space);
