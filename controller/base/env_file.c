#include "controller/base/env_file.h"

#include "lib/base/charset.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define NAME_MAX_LEN 256

static void append_with_plain_newlines(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] != '\n' || i == 0 || text.data[i - 1] != '\r')
            buf_putc(out, (char)(text.data[i] == '\r' ? '\n' : text.data[i]));
}

static void skip_blanks(struct slice *rest)
{
    while (slice_eat(rest, " ") || slice_eat(rest, "\t") || slice_eat(rest, NO_BREAK_SPACE))
        continue;
}

static struct slice take_line(struct slice *rest)
{
    struct slice line = SLICE_NONE;

    slice_split(rest, '\n', &line);
    return line;
}

/* Starts after the opening quote. The value may span lines. */
static int take_quoted(struct slice *rest, char quote, struct buf *value, struct error *err)
{
    while (!slice_eat(rest, (char[]){quote, '\0'})) {
        if (rest->len == 0)
            return error_set(err, EINVAL, "the quote %c is never closed", quote);
        if (quote == '"' && slice_eat(rest, "\\n")) {
            buf_putc(value, '\n');
            continue;
        }
        if (quote == '"' && (slice_starts_with(*rest, "\\\"") || slice_starts_with(*rest, "\\\\")))
            *rest = slice_skip(*rest, 1);
        buf_putc(value, rest->data[0]);
        *rest = slice_skip(*rest, 1);
    }

    struct slice after = slice_trim(take_line(rest));
    if (after.len && after.data[0] != '#')
        return error_set(err, EINVAL,
                         "text follows the closing quote; put the whole value in quotes");
    return 0;
}

/* Starts after the equals sign. */
static int take_value(struct slice *rest, struct buf *value, struct error *err)
{
    struct slice raw = *rest;

    skip_blanks(rest);
    if (slice_eat(rest, "\""))
        return take_quoted(rest, '"', value, err);
    if (slice_eat(rest, "'"))
        return take_quoted(rest, '\'', value, err);
    if (slice_starts_with(*rest, "“") || slice_starts_with(*rest, "‘"))
        return error_set(err, EINVAL, "the value is in curly quotes; use straight ones, or none");

    /* A # starts a comment only after a blank, so that a token may contain one. */
    size_t blanks = raw.len - rest->len;
    struct slice line = take_line(&raw);
    for (size_t i = 1; i < line.len; i++)
        if (line.data[i] == '#' && isblank((unsigned char)line.data[i - 1]))
            line.len = i;
    *rest = raw;
    line = slice_trim(slice_skip(line, blanks));
    while (slice_ends_with(line, NO_BREAK_SPACE))
        line = slice_trim(slice_head(line, line.len - strlen(NO_BREAK_SPACE)));
    return buf_append(value, line);
}

static int take_assignment(struct slice *rest, cJSON *values, struct error *err)
{
    AUTO_BUF struct buf value = {0};
    char name[NAME_MAX_LEN];

    if (slice_eat(rest, "export ") || slice_eat(rest, "export\t"))
        skip_blanks(rest);
    size_t len = slice_span(*rest, LETTERS_AND_DIGITS "_.-");
    bool named = len && slice_copy(slice_head(*rest, len), name, sizeof(name));
    *rest = slice_skip(*rest, len);
    skip_blanks(rest);
    if (!named || !slice_eat(rest, "="))
        return error_set(err, EINVAL, "expected NAME=VALUE, or a comment that starts with #");

    int r = take_value(rest, &value, err);
    if (r < 0)
        return r;
    if (!utf8_is_text(buf_slice(&value)))
        return error_set(err, EINVAL, "the value of %s is not UTF-8; save the file as UTF-8", name);
    json_set_text(values, name, buf_slice(&value));
    return 0;
}

int env_file_parse(struct slice text, cJSON **values, struct error *err)
{
    AUTO_JSON cJSON *found = cJSON_CreateObject();
    AUTO_BUF struct buf decoded = {0}, plain = {0};
    size_t line = 1;

    int r = charset_decode_marked(text, &decoded, err);
    if (r < 0)
        return r;
    append_with_plain_newlines(&plain, buf_slice(&decoded));
    for (struct slice rest = buf_slice(&plain); rest.len;) {
        const char *start = rest.data;

        skip_blanks(&rest);
        if (rest.len == 0 || rest.data[0] == '#' || rest.data[0] == '\n')
            take_line(&rest);
        else if (take_assignment(&rest, found, err) < 0)
            return error_wrap(err, EINVAL, "line %zu", line);
        for (; start < rest.data; start++)
            line += *start == '\n';
    }
    *values = TAKE_PTR(found);
    return 0;
}
