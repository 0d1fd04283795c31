/* Exported files as one download: a single file as it is, and more as a zip. In constant memory. */
#pragma once

#include "lib/base/digest.h"

struct parcel {
    struct slice paths; /* the caller's; each is absolute, and ends with a NUL */
    char *name;
    char stamp[SHA256_HEX_SIZE]; /* differs once any of the files has been changed or replaced */
    bool is_zip;
    int64_t size; /* unless it is a zip */

    size_t folder_len;   /* of what the paths have in common */
    struct slice unread; /* of the paths */
    const char *path;    /* the one that is open, as `fd`; or NULL */
    int fd;
    int64_t left; /* of that one */
    struct archive *zip;
    bool ended;
    struct buf piece;
};

/* Zero it first, and close it in any case. */
int parcel_open(struct parcel *parcel, struct slice paths, struct error *err);
void parcel_close(struct parcel *parcel);
#define AUTO_PARCEL CLEANUP(parcel_close)

/* The next bytes, which last until the next call. There are none at the end. */
int parcel_read(struct parcel *parcel, struct slice *piece, struct error *err);
