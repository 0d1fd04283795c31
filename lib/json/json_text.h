/*
 * JSON as text: the strict check that all input passes, and look-ups that return a value's own
 * bytes. Request ids and relayed payloads are handled this way, so they leave as they came.
 *
 * Look-ups are safe on any bytes, but their answers mean something only after json_check. An
 * absent value is SLICE_NONE, which every look-up accepts.
 */
#pragma once

#include "lib/base/buf.h"

#include <endian.h>
#include <limits.h>

#define JSON_DEPTH_MAX 128
#define JSON_VALUES_MAX (1024 * 1024)

enum json_kind {
    JSON_ABSENT,
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

/* RFC 8259 to the letter, and also: valid Unicode, no repeated key, and the limits above. */
int json_check(struct slice text, struct error *err);

enum json_kind json_kind(struct slice value);
struct slice json_member(struct slice object, const char *key);

/*
 * Walks an array or object: start with *cursor as the container itself. For an object, *key gets
 * each member's name, still in quotes; `key` may be NULL.
 */
bool json_next(struct slice *cursor, struct slice *key, struct slice *value);

bool json_string_is(struct slice value, const char *text);

/* Appends a string value's characters, NULs included. -EINVAL if it is not a string. */
int json_unquote(struct buf *out, struct slice value);

/* Unquotes into a fixed array. False if it is not a string, holds a NUL or does not fit. */
bool json_copy_string(struct slice value, char *text, size_t size);

/* Appends `bytes` as a string value, with U+FFFD for each byte that is not UTF-8. */
int json_quote(struct buf *out, struct slice bytes);
int json_escape(struct buf *out, struct slice bytes); /* the same, less the quotes */

/* Appends checked JSON on one line. Line breaks can only be white space there. */
int json_append_line(struct buf *out, struct slice text);

#define JSON_BLOCK_SIZE 16 /* how many bytes are examined at once */

/* How many leading bytes are ASCII that a string holds unescaped. */
static inline size_t json_plain_prefix(struct slice s)
{
    signed char __attribute__((vector_size(JSON_BLOCK_SIZE))) block, marked;
    uint64_t half[2];
    size_t len = 0;

    for (; s.len - len >= sizeof(block); len += sizeof(block)) {
        memcpy(&block, s.data + len, sizeof(block));
        marked = (block < ' ') | (block == '"') | (block == '\\');
        memcpy(half, &marked, sizeof(half));
        if (half[0])
            return len + (size_t)__builtin_ctzll(le64toh(half[0])) / CHAR_BIT;
        if (half[1])
            return len + sizeof(*half) + (size_t)__builtin_ctzll(le64toh(half[1])) / CHAR_BIT;
    }
    while (len < s.len && (signed char)s.data[len] >= ' ' && s.data[len] != '"' &&
           s.data[len] != '\\')
        len++;
    return len;
}
