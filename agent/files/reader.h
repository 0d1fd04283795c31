/* Reads a file of any size piece by piece, in constant memory. These functions block. */
#pragma once

#include "agent/files/path.h"
#include "agent/files/text.h"
#include "lib/base/charset.h"
#include "lib/base/digest.h"

struct reader {
    const struct path *path;
    int fd;
    struct stat st;
    struct buf pending; /* read, and not yet handed out */
    size_t position;    /* in the file, of the end of `pending` */
    bool ended;
    int64_t deadline;
    struct sha256_ctx hash; /* of what was read, if the file is no larger than MAX_FILE_BYTES */

    iconv_t converter;
    size_t unit; /* how many bytes to skip at one that cannot be converted */
    struct buf converted;
    bool met_invalid;
};

#define READER_CLOSED ((struct reader){.fd = -1})
#define AUTO_READER CLEANUP(reader_close)

/* Opens a regular file, and leaves its first bytes in `pending`. */
int reader_open(struct reader *reader, const struct path *path, struct error *err);
void reader_close(struct reader *reader);

/* Looks at the file's first MAX_FILE_BYTES. Call it before reader_next. */
int reader_survey(const struct reader *reader, struct text_survey *survey, struct error *err);

/* Makes reader_next give UTF-8, with \xNN for each byte that is not of this charset. */
int reader_convert_from(struct reader *reader, const char *charset, struct error *err);

int reader_seek(struct reader *reader, size_t offset, struct error *err);

/* The piece is valid until the next call, and splits no UTF-8 character. Returns 1, or 0 at the
 * end. */
int reader_next(struct reader *reader, struct slice *piece, struct error *err);

/* Whether `hash` is that of the whole file. */
bool reader_has_hash(const struct reader *reader);
