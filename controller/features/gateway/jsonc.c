#include "controller/features/gateway/jsonc.h"

#include "lib/base/charset.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#include <ctype.h>

/* The length of the comment that starts `text`, or 0. One that is never closed is none. */
static size_t comment_length(struct slice text)
{
    struct slice rest = text;

    if (slice_eat(&rest, "//")) {
        while (rest.len && rest.data[0] != '\n' && rest.data[0] != '\r')
            rest = slice_skip(rest, 1);
        return text.len - rest.len;
    }
    const char *end = slice_eat(&rest, "/*") ? memmem(rest.data, rest.len, "*/", 2) : NULL;
    return end ? (size_t)(end - text.data) + 2 : 0;
}

/* What is dropped becomes spaces, so that an error still points at the right place. */
int jsonc_parse(struct slice text, cJSON **tree, struct error *err)
{
    AUTO_BUF struct buf strict = {0};
    char *comma = NULL;

    slice_eat(&text, UTF8_BOM);
    buf_append(&strict, text);
    for (size_t i = 0; i < strict.len; i++) {
        char *c = strict.data + i;

        for (size_t n = comment_length(slice_skip(buf_slice(&strict), i)); n--;)
            c[n] = c[n] == '\n' ? '\n' : ' ';
        if (isspace((unsigned char)*c))
            continue;
        if (comma && (*c == '}' || *c == ']'))
            *comma = ' ';
        comma = *c == ',' ? c : NULL;
        if (*c == '"')
            for (i++; i < strict.len && strict.data[i] != '"'; i++)
                i += strict.data[i] == '\\';
    }
    return json_parse(buf_slice(&strict), tree, err);
}

/* People find a line more easily than the byte that json_check names. */
static int locate_error(const char *path, struct slice text, struct error *err)
{
    const char *offset = skip_prefix(err->message, "invalid JSON at byte ");
    size_t line = 1;

    if (!offset)
        return error_wrap(err, EINVAL, "%s", path);
    slice_eat(&text, UTF8_BOM);
    text = slice_head(text, strtoul(offset, NULL, 10));
    for (size_t i = 0; i < text.len; i++)
        line += text.data[i] == '\n';
    return error_wrap(err, EINVAL, "%s, line %zu", path, line);
}

int jsonc_load(const char *path, size_t bytes_max, cJSON **tree, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_LIMITED(bytes_max), text = {0};

    int r = fs_read(path, &bytes, err);
    if (r < 0)
        return r;
    struct slice rest = buf_slice(&bytes);
    if (!slice_trim(rest).len)
        return error_set(err, ENODATA, "%s is empty", path);
    if (charset_convert_all("UTF-8", charset_of_mark(rest) ?: "UTF-8", &rest, &text) < 0)
        return error_set(err, EILSEQ, "%s is not Unicode at byte %zu; save it as UTF-8", path,
                         bytes.len - rest.len);
    return jsonc_parse(buf_slice(&text), tree, err) < 0 ? locate_error(path, buf_slice(&text), err)
                                                        : 0;
}
