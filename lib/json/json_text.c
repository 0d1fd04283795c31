#include "lib/json/json_text.h"

#include "lib/base/utf8.h"

#include <stdio.h>

#define ESCAPE_MAX 6 /* as in \u001b */
#define ESCAPE_BATCH (4 * KIB)

static const char escape_letters[] = "\"\\bfnrt";
static const char escaped_bytes[] = "\"\\\b\f\n\r\t";

static struct slice skip_space(struct slice s)
{
    while (s.len && (unsigned char)s.data[0] <= ' ')
        s = slice_skip(s, 1);
    return s;
}

/* The length of the string that starts `s`, with its quotes. */
static size_t string_length(struct slice s)
{
    for (size_t at = 1; at < s.len;) {
        const char *quote = memchr(s.data + at, '"', s.len - at);
        if (!quote)
            break;

        size_t backslashes = 0;
        at = (size_t)(quote - s.data) + 1;
        while (s.data[at - 2 - backslashes] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at;
    }
    return s.len;
}

/* Moves the value that starts *rest out of it. */
static struct slice take_value(struct slice *rest)
{
    struct slice s = skip_space(*rest);
    size_t at = 0, depth = 0;

    while (at < s.len) {
        char c = s.data[at];
        bool closes = c == '}' || c == ']';

        if (depth == 0 && (closes || c == ',' || c == ':' || (unsigned char)c <= ' '))
            break;
        depth += c == '{' || c == '[';
        depth -= closes;
        at += c == '"' ? string_length(slice_skip(s, at)) : 1;
    }
    *rest = skip_space(slice_skip(s, at));
    return slice_head(s, at);
}

enum json_kind json_kind(struct slice value)
{
    value = skip_space(value);
    if (value.len == 0)
        return JSON_ABSENT;

    switch (value.data[0]) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 't':
    case 'f':
        return JSON_BOOL;
    case 'n':
        return JSON_NULL;
    default:
        return JSON_NUMBER;
    }
}

bool json_next(struct slice *cursor, struct slice *key, struct slice *value)
{
    struct slice rest = skip_space(*cursor), name = SLICE_NONE;

    if (!slice_eat(&rest, ",") && !slice_eat(&rest, "{") && !slice_eat(&rest, "["))
        return false;
    struct slice item = take_value(&rest);
    if (slice_eat(&rest, ":")) {
        name = item;
        item = take_value(&rest);
    }
    if (item.len == 0)
        return false;
    if (key)
        *key = name;
    *value = item;
    *cursor = rest;
    return true;
}

struct slice json_member(struct slice object, const char *key)
{
    struct slice name, value;

    while (json_next(&object, &name, &value))
        if (json_string_is(name, key))
            return value;
    return SLICE_NONE;
}

static bool strip_quotes(struct slice *value)
{
    if (value->len < 2 || value->data[0] != '"')
        return false;
    *value = SLICE(value->data + 1, value->len - 2);
    return true;
}

bool json_string_is(struct slice value, const char *text)
{
    struct slice inside = value;

    if (!strip_quotes(&inside))
        return false;
    if (!memchr(inside.data, '\\', inside.len))
        return slice_is(inside, text);

    AUTO_BUF struct buf plain = BUF_LIMITED(strlen(text) + 1);
    return json_unquote(&plain, value) == 0 && slice_is(buf_slice(&plain), text);
}

static uint32_t take_code_unit(struct slice *s)
{
    char hex[5] = "";

    slice_copy(slice_head(*s, 4), hex, sizeof(hex));
    *s = slice_skip(*s, 4);
    return (uint32_t)strtoul(hex, NULL, 16) & 0xffff;
}

/* Starts after the backslash. */
static int append_unescaped(struct buf *out, struct slice *s)
{
    if (slice_eat(s, "u")) {
        uint32_t c = take_code_unit(s);

        if (c >= 0xd800 && c < 0xdc00 && slice_eat(s, "\\u"))
            c = 0x10000 + ((c & 0x3ff) << 10 | (take_code_unit(s) & 0x3ff));
        return utf8_append_codepoint(out, c);
    }
    if (s->len == 0)
        return -EINVAL;

    const char *letter = strchr(escape_letters, s->data[0]);
    const char *byte = letter ? &escaped_bytes[letter - escape_letters] : s->data;
    *s = slice_skip(*s, 1);
    return buf_putc(out, *byte);
}

int json_unquote(struct buf *out, struct slice value)
{
    if (!strip_quotes(&value))
        return -EINVAL;

    for (;;) {
        const char *escape = memchr(value.data, '\\', value.len);
        size_t plain = escape ? (size_t)(escape - value.data) : value.len;

        int r = buf_append(out, slice_head(value, plain));
        if (r < 0 || !escape)
            return r;
        value = slice_skip(value, plain + 1);
        if ((r = append_unescaped(out, &value)) < 0)
            return r;
    }
}

bool json_copy_string(struct slice value, char *text, size_t size)
{
    AUTO_BUF struct buf plain = BUF_LIMITED(size);

    return json_unquote(&plain, value) == 0 && slice_copy(buf_slice(&plain), text, size);
}

/* Writes the character that starts *s, which is not plain, and returns the end of what it wrote. */
static char *put_escaped(char *out, struct slice *s)
{
    static const char letters[] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                   ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    uint32_t c = (unsigned char)s->data[0];
    size_t len = c < 0x80 ? 1 : utf8_decode(*s, &c);

    if (len != 1) {
        out = len ? mempcpy(out, s->data, len) : stpcpy(out, UTF8_REPLACEMENT);
    } else if (letters[c]) {
        *out++ = '\\';
        *out++ = letters[c];
    } else {
        out += snprintf(out, ESCAPE_MAX + 1, "\\u%04x", c);
    }
    *s = slice_skip(*s, MAX(len, 1));
    return out;
}

/* Copies a whole block, since that costs less than a call, and keeps only its plain start. */
static char *put_block(char *out, struct slice *s)
{
    struct slice block = slice_head(*s, JSON_BLOCK_SIZE);
    size_t len = json_plain_prefix(block);

    if (block.len == JSON_BLOCK_SIZE)
        memcpy(out, block.data, JSON_BLOCK_SIZE);
    else
        memcpy(out, block.data, len);
    *s = slice_skip(*s, len);
    return len < block.len ? put_escaped(out + len, s) : out + len;
}

int json_escape(struct buf *out, struct slice bytes)
{
    char batch[ESCAPE_BATCH + JSON_BLOCK_SIZE + ESCAPE_MAX];
    int r = 0;

    /* Source code has an escape every few dozen bytes, which is too often to call buf_append. */
    while (r == 0 && bytes.len) {
        char *at = batch;

        while (bytes.len && at < batch + ESCAPE_BATCH)
            at = put_block(at, &bytes);
        r = buf_append(out, SLICE(batch, (size_t)(at - batch)));
    }
    return r;
}

int json_quote(struct buf *out, struct slice bytes)
{
    buf_putc(out, '"');
    json_escape(out, bytes);
    return buf_putc(out, '"');
}

int json_append_line(struct buf *out, struct slice text)
{
    size_t start = out->len;
    int r = buf_append(out, text);

    for (const char *line_break = "\r\n"; r == 0 && *line_break; line_break++) {
        char *at = out->data + start, *end = out->data + out->len;

        while ((at = memchr(at, *line_break, (size_t)(end - at))))
            *at = ' ';
    }
    return r;
}
