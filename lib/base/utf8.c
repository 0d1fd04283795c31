#include "lib/base/utf8.h"

#define BLOCK_SIZE 16

static bool is_continuation(char c)
{
    return (c & 0xc0) == 0x80;
}

/* The length that a lead byte announces, or 0 if no character starts with it. */
static size_t announced_length(char c)
{
    uint8_t lead = (uint8_t)c;

    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

size_t utf8_decode(struct slice s, uint32_t *codepoint)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t len = s.len ? announced_length(s.data[0]) : 0;

    if (len == 0 || len > s.len)
        return 0;

    uint32_t value = (uint8_t)s.data[0] & (len == 1 ? 0x7fu : 0x7fu >> len);
    for (size_t i = 1; i < len; i++) {
        if (!is_continuation(s.data[i]))
            return 0;
        value = value << 6 | ((uint8_t)s.data[i] & 0x3fu);
    }
    if (value < least[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *codepoint = value;
    return len;
}

int utf8_append_codepoint(struct buf *out, uint32_t codepoint)
{
    static const uint8_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t len = codepoint < 0x80 ? 1 : codepoint < 0x800 ? 2 : codepoint < 0x10000 ? 3 : 4;
    uint8_t bytes[UTF8_LONGEST];

    for (size_t i = len - 1; i > 0; i--, codepoint >>= 6)
        bytes[i] = 0x80 | (codepoint & 0x3f);
    bytes[0] = (uint8_t)(lead[len] | codepoint);
    return buf_append(out, SLICE(bytes, len));
}

/* Whether the next BLOCK_SIZE bytes are all ASCII and none is NUL. */
static bool is_plain_block(const char *bytes)
{
    signed char __attribute__((vector_size(BLOCK_SIZE))) block;
    uint64_t half[2];

    memcpy(&block, bytes, sizeof(block));
    block = block <= 0;
    memcpy(half, &block, sizeof(half));
    return !(half[0] | half[1]);
}

size_t utf8_text_prefix(struct slice s)
{
    size_t at = 0;

    while (at < s.len) {
        uint32_t codepoint;

        while (s.len - at >= BLOCK_SIZE && is_plain_block(s.data + at))
            at += BLOCK_SIZE;
        size_t len = utf8_decode(slice_skip(s, at), &codepoint);
        if (len == 0 || codepoint == 0)
            break;
        at += len;
    }
    return at;
}

int utf8_append_text(struct buf *out, struct slice s)
{
    for (;;) {
        size_t valid = utf8_text_prefix(s);
        int r = buf_append(out, slice_head(s, valid));

        if (r < 0 || valid == s.len)
            return r;
        buf_puts(out, UTF8_REPLACEMENT);
        s = slice_skip(s, valid + 1);
    }
}

int utf8_append_escaped(struct buf *out, struct slice s, size_t (*plain_prefix)(struct slice))
{
    static const char digits[] = "0123456789abcdef";

    for (;;) {
        size_t plain = plain_prefix(s);

        int r = buf_append(out, slice_head(s, plain));
        if (r < 0 || plain == s.len)
            return r;

        uint8_t byte = (uint8_t)s.data[plain];
        buf_puts(out, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 0xf], '\0'});
        s = slice_skip(s, plain + 1);
    }
}

struct slice utf8_trim_end(struct slice s)
{
    for (size_t back = 1; back < UTF8_LONGEST && back <= s.len; back++) {
        char c = s.data[s.len - back];

        if (!is_continuation(c))
            return announced_length(c) > back ? slice_head(s, s.len - back) : s;
    }
    return s;
}

struct slice utf8_trim_start(struct slice s)
{
    for (int i = 1; i < UTF8_LONGEST && s.len && is_continuation(s.data[0]); i++)
        s = slice_skip(s, 1);
    return s;
}

void utf8_mask_controls(char *text, size_t len, const char *keep)
{
    for (size_t at = 0; at < len;) {
        uint32_t c = 0;
        size_t decoded = utf8_decode(SLICE(text + at, len - at), &c);
        size_t width = MAX(decoded, 1);
        bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);

        if (control && !(c && c < 0x80 && strchr(keep, (int)c)))
            memset(text + at, '?', width);
        at += width;
    }
}
