#include "lib/json/rewrite.h"

void rewrite_begin(struct buf *out, struct slice quoted_key)
{
    if (!slice_ends_with(buf_slice(out), "{") && !slice_ends_with(buf_slice(out), "["))
        buf_putc(out, ',');
    if (quoted_key.len) {
        buf_append(out, quoted_key);
        buf_putc(out, ':');
    }
}

void rewrite_add(struct buf *out, const char *key, struct slice value)
{
    if (!value.len)
        return;
    rewrite_begin(out, SLICE_NONE);
    buf_printf(out, "\"%s\":", key);
    json_append_line(out, value);
}

bool rewrite_is_one_of(struct slice key, const char *const *names)
{
    while (*names && !json_string_is(key, *names))
        names++;
    return *names;
}

void rewrite_copy(struct buf *out, struct slice object, const char *const *except)
{
    struct slice key, value;

    if (json_kind(object) != JSON_OBJECT)
        return;
    while (json_next(&object, &key, &value)) {
        if (!rewrite_is_one_of(key, except)) {
            rewrite_begin(out, key);
            json_append_line(out, value);
        }
    }
}

int rewrite_set(struct buf *out, struct slice object, const char *key, struct slice value)
{
    buf_putc(out, '{');
    rewrite_add(out, key, value);
    rewrite_copy(out, object, REWRITE_EXCEPT(key));
    return buf_putc(out, '}');
}

int rewrite_set_string(struct buf *out, struct slice object, const char *key, const char *text)
{
    AUTO_BUF struct buf quoted = {0};

    json_quote(&quoted, slice_of(text));
    return rewrite_set(out, object, key, buf_slice(&quoted));
}

bool rewrite_array_has(struct slice array, const char *text)
{
    struct slice element;

    while (json_next(&array, NULL, &element))
        if (json_string_is(element, text))
            return true;
    return false;
}
