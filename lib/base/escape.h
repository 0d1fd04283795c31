/* Recognises the escape sequences of terminals (ECMA-48), without acting on them. */
#pragma once

#include "lib/base/slice.h"

#define ESCAPE_BYTE '\033'

enum escape_kind {
    ESCAPE_INCOMPLETE, /* more bytes are needed to tell; `len` covers all that there are */
    ESCAPE_MALFORMED,  /* `len` covers its introducer alone */
    ESCAPE_SIMPLE,     /* ESC, intermediates, final */
    ESCAPE_CONTROL,    /* ESC [ parameters, intermediates, final */
    ESCAPE_STRING,     /* a title, a link, a picture, and so on */
};

struct escape {
    enum escape_kind kind;
    size_t len;
    struct slice parameters; /* with any intermediates */
    char final;
};

/* `bytes` begins with ESCAPE_BYTE. */
struct escape escape_scan(struct slice bytes);

/* The first parameter, or `fallback` if that is absent or is no number. */
unsigned escape_number(const struct escape *escape, unsigned fallback);

/* `bytes` without a sequence or a character that its end cuts short. */
struct slice escape_trim_end(struct slice bytes);

/* How many leading bytes are not control codes (C0, DEL, or C1 in UTF-8). */
size_t escape_plain_prefix(struct slice bytes);

/* The length of the control code that starts `bytes`. */
static inline size_t escape_control_length(struct slice bytes)
{
    return bytes.data[0] == '\xc2' ? 2 : 1;
}
