/* Converting between UTF-8 and other charsets, with iconv. */
#pragma once

#include "lib/base/buf.h"

#include <iconv.h>

/*
 * For a program that has a C library of its own: makes iconv use only the modules in `folder`,
 * which tools/bundle fills. Call it before any thread starts. The environment is left as it was.
 */
void charset_use_modules(const char *folder);

/* Turns what a user typed into the name for iconv, or fails if there is no such charset. */
int charset_find(const char *typed, const char **charset, struct error *err);

/* The charset that a byte order mark at the start announces, or NULL. */
const char *charset_of_mark(struct slice bytes);

/* NULL, with errno, on failure. */
iconv_t charset_open(const char *to, const char *from);
DEFINE_AUTO(iconv_t, iconv_close)

/*
 * Moves as much of *in to `out` as it can. Stops with -EILSEQ at what cannot be converted, with
 * -EINVAL at a character that is cut short, or with -ENOBUFS. A NULL `in` ends the text.
 */
int charset_convert(iconv_t converter, struct slice *in, struct buf *out);

/* The same for a whole text. */
int charset_convert_all(const char *to, const char *from, struct slice *in, struct buf *out);

/* For a file of settings: appends it as UTF-8 without its mark. PowerShell's `>` writes UTF-16. */
int charset_decode_marked(struct slice bytes, struct buf *out, struct error *err);
