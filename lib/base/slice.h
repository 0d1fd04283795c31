/* A borrowed run of bytes. It need not be terminated and may hold NULs. */
#pragma once

#include "lib/base/util.h"

struct slice {
    const char *data;
    size_t len;
};

#define SLICE(bytes, length) ((struct slice){(const char *)(bytes), (length)})
#define SLICE_NONE SLICE(NULL, 0)

/* For "%.*s". Shows no more than a message has room for. */
#define SLICE_SHOWN_MAX 256
#define SLICE_ARG(s) (int)MIN((s).len, SLICE_SHOWN_MAX), (s).data ? (s).data : ""

static inline struct slice slice_of(const char *text)
{
    return text ? SLICE(text, strlen(text)) : SLICE_NONE;
}

/* The first `len` bytes, and all but the first `len`. Both stop at the end. */
static inline struct slice slice_head(struct slice s, size_t len)
{
    return SLICE(s.data, MIN(len, s.len));
}

static inline struct slice slice_skip(struct slice s, size_t len)
{
    len = MIN(len, s.len);
    return len ? SLICE(s.data + len, s.len - len) : s;
}

static inline struct slice slice_between(struct slice s, size_t start, size_t end)
{
    return slice_skip(slice_head(s, end), start);
}

bool slice_equal(struct slice a, struct slice b);
bool slice_is(struct slice s, const char *text);
bool slice_is_any_case(struct slice s, const char *text);
bool slice_starts_with(struct slice s, const char *prefix);
bool slice_ends_with(struct slice s, const char *suffix);
bool slice_contains(struct slice s, const char *text);

/* How many leading bytes are among `characters`. */
size_t slice_span(struct slice s, const char *characters);

/* Removes `prefix` from the front of *s if it is there. */
bool slice_eat(struct slice *s, const char *prefix);

/* Removes ASCII white space from both ends. */
struct slice slice_trim(struct slice s);

/* Moves what precedes the next `separator` from *rest to *field. False once *rest is empty. */
bool slice_split(struct slice *rest, char separator, struct slice *field);

/* Takes the next string of a list in which a NUL ends each. NULL if no whole one is left. */
const char *slice_next_string(struct slice *rest);

/* Parses a whole decimal integer within [min, max]. Returns 0, -EINVAL or -ERANGE. */
int slice_to_int(struct slice s, int64_t min, int64_t max, int64_t *value);

/* A C string for the caller to free, or NULL if the bytes hold a NUL. */
char *slice_to_string(struct slice s);

/* Copies into a fixed array as a C string. False if the bytes hold a NUL or do not fit. */
bool slice_copy(struct slice s, char *text, size_t size);
