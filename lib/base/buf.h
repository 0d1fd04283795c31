/*
 * The one growable byte buffer. It owns its bytes and never grows past its limit.
 *
 * An append that does not fit adds nothing and marks the buffer as overflowed, after which every
 * append fails. So a run of appends needs one check, at the end. A zeroed buffer is empty and has
 * the default limit.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

#define BUF_DEFAULT_MAX (256 * MIB)

struct buf {
    char *data; /* the first byte not yet consumed */
    size_t len;
    size_t max;      /* the limit on len; 0 means BUF_DEFAULT_MAX */
    size_t consumed; /* allocated bytes before data */
    size_t capacity; /* allocated bytes from data on */
    bool overflowed;
};

#define BUF_LIMITED(limit) ((struct buf){.max = (limit)})
#define AUTO_BUF CLEANUP(buf_free)

/* Both leave an empty, usable buffer with the same limit; buf_clear keeps the memory. */
void buf_free(struct buf *buf);
void buf_clear(struct buf *buf);

/* These return 0 or -ENOBUFS. */
int buf_append(struct buf *buf, struct slice bytes);
int buf_puts(struct buf *buf, const char *text);
int buf_putc(struct buf *buf, char c);
int buf_printf(struct buf *buf, const char *format, ...) PRINTF(2);

/* Room for `len` more bytes, or NULL. Fill some of it, then commit that much. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_commit(struct buf *buf, size_t len);

/* How many more bytes the limit allows. */
size_t buf_room(const struct buf *buf);

/* Drop bytes from the front, or all but the first `len`. Neither moves the rest. */
void buf_consume(struct buf *buf, size_t len);
void buf_truncate(struct buf *buf, size_t len);

/* Valid until the next append. */
static inline struct slice buf_slice(const struct buf *buf)
{
    return SLICE(buf->data ? buf->data : "", buf->len);
}

/* The contents as a C string, valid until the next append; NULL if they hold a NUL. */
const char *buf_string(struct buf *buf);

/* For a list of strings, each ended by a NUL: adds one. */
int buf_add_string(struct buf *list, struct slice text);

/* The list as execve takes it, in one allocation for the caller to free. */
char **buf_to_vector(const struct buf *list);

/* Fails with "<what> is larger than the limit of N bytes" if an append has not fitted. */
int buf_check(const struct buf *buf, const char *what, struct error *err);
