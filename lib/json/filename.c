#include "lib/json/filename.h"

#include "lib/base/utf8.h"

#include <ctype.h>

#define ESCAPE_LENGTH 4

/* The byte that an escape at the start of `text` stands for, or -1. */
static int escaped_byte(struct slice text)
{
    if (text.len < ESCAPE_LENGTH || !slice_starts_with(text, "\\x") ||
        !isxdigit((unsigned char)text.data[2]) || !isxdigit((unsigned char)text.data[3]))
        return -1;

    int byte = (int)strtol((char[]){text.data[2], text.data[3], '\0'}, NULL, 16);
    return byte >= 0x80 || byte == '\\' ? byte : -1;
}

int filename_escape(struct buf *out, struct slice name)
{
    int r = 0;

    while (name.len && r == 0) {
        uint32_t codepoint;
        size_t len = escaped_byte(name) < 0 ? utf8_decode(name, &codepoint) : 0;

        r = len ? buf_append(out, slice_head(name, len))
                : buf_printf(out, "\\x%02x", (unsigned char)name.data[0]);
        name = slice_skip(name, MAX(len, 1));
    }
    return r;
}

int filename_unescape(struct buf *out, struct slice text)
{
    int r = 0;

    while (text.len && r == 0) {
        int byte = escaped_byte(text);

        r = buf_putc(out, (char)(byte < 0 ? text.data[0] : byte));
        text = slice_skip(text, byte < 0 ? 1 : ESCAPE_LENGTH);
    }
    return r;
}

cJSON *filename_json(struct slice name)
{
    AUTO_BUF struct buf text = {0};

    filename_escape(&text, name);
    return json_text(buf_slice(&text));
}
