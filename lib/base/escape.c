#include "lib/base/escape.h"

#include "lib/base/utf8.h"

/* Past these, what looked like a sequence is taken for text, so that a stray byte hides little. */
#define CONTROL_MAX 128
#define STRING_MAX (4 * KIB)

#define NUMBER_MAX 65535

static struct escape scan_string(struct slice bytes)
{
    for (size_t at = 2; at < bytes.len; at++) {
        char c = bytes.data[at];

        if (c == '\a')
            return (struct escape){.kind = ESCAPE_STRING, .len = at + 1};
        if (c == '\\' && bytes.data[at - 1] == ESCAPE_BYTE)
            return (struct escape){.kind = ESCAPE_STRING, .len = at + 1};
        if (c == '\n' || at >= STRING_MAX || bytes.data[at - 1] == ESCAPE_BYTE)
            return (struct escape){.kind = ESCAPE_MALFORMED, .len = 2};
    }
    return (struct escape){.kind = ESCAPE_INCOMPLETE, .len = bytes.len};
}

struct escape escape_scan(struct slice bytes)
{
    if (bytes.len > 1 && bytes.data[1] && strchr("]PX^_", bytes.data[1]))
        return scan_string(bytes);

    bool control = bytes.len > 1 && bytes.data[1] == '[';
    size_t start = control ? 2 : 1;
    uint8_t first_final = control ? '@' : '0';

    for (size_t at = start; at < bytes.len; at++) {
        uint8_t c = (uint8_t)bytes.data[at];

        if (c < ' ' || c > '~' || at >= CONTROL_MAX)
            return (struct escape){.kind = ESCAPE_MALFORMED, .len = start};
        if (c >= first_final)
            return (struct escape){control ? ESCAPE_CONTROL : ESCAPE_SIMPLE, at + 1,
                                   SLICE(bytes.data + start, at - start), (char)c};
    }
    return (struct escape){.kind = ESCAPE_INCOMPLETE, .len = bytes.len};
}

unsigned escape_number(const struct escape *escape, unsigned fallback)
{
    struct slice rest = escape->parameters, first;
    int64_t number;

    if (!slice_split(&rest, ';', &first) || slice_to_int(first, 0, NUMBER_MAX, &number) < 0)
        return fallback;
    return (unsigned)number;
}

struct slice escape_trim_end(struct slice bytes)
{
    for (size_t at = bytes.len - MIN(bytes.len, STRING_MAX); at < bytes.len;) {
        const char *found = memchr(bytes.data + at, ESCAPE_BYTE, bytes.len - at);
        if (!found)
            break;
        at = (size_t)(found - bytes.data);

        struct escape escape = escape_scan(slice_skip(bytes, at));
        if (escape.kind == ESCAPE_INCOMPLETE)
            return slice_head(bytes, at);
        at += escape.len;
    }
    return utf8_trim_end(bytes);
}

size_t escape_plain_prefix(struct slice bytes)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t at = 0;

    while (at < bytes.len && data[at] >= ' ' && data[at] != 0x7f &&
           !(data[at] == 0xc2 && at + 1 < bytes.len && (data[at + 1] & 0xe0) == 0x80))
        at++;
    return at;
}
