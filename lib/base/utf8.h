/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#pragma once

#include "lib/base/buf.h"

#define UTF8_LONGEST 4
#define UTF8_REPLACEMENT "\xef\xbf\xbd"
#define UTF8_BOM "\xef\xbb\xbf"

/* The length of the character that starts `s`, or 0 if it is invalid or cut short. */
size_t utf8_decode(struct slice s, uint32_t *codepoint);

int utf8_append_codepoint(struct buf *out, uint32_t codepoint);

/* How many leading bytes are valid and hold no NUL. */
size_t utf8_text_prefix(struct slice s);

static inline bool utf8_is_text(struct slice s)
{
    return utf8_text_prefix(s) == s.len;
}

/* Appends `s` with U+FFFD in place of each NUL and each invalid byte. */
int utf8_append_text(struct buf *out, struct slice s);

/* Appends `s` with \xNN for each byte that `plain_prefix`, such as utf8_text_prefix, stops at. */
int utf8_append_escaped(struct buf *out, struct slice s, size_t (*plain_prefix)(struct slice));

/* `s` without a character that its end cuts short, or without the rest of one cut by its start. */
struct slice utf8_trim_end(struct slice s);
struct slice utf8_trim_start(struct slice s);

/* Overwrites invalid bytes and control codes (C0, DEL, C1), other than those in `keep`, with '?'.
 */
void utf8_mask_controls(char *text, size_t len, const char *keep);
