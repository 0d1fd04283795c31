#include "lib/base/slice.h"

#include <ctype.h>

bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool slice_is(struct slice s, const char *text)
{
    return slice_equal(s, slice_of(text));
}

bool slice_is_any_case(struct slice s, const char *text)
{
    return s.len == strlen(text) && (s.len == 0 || strncasecmp(s.data, text, s.len) == 0);
}

bool slice_starts_with(struct slice s, const char *prefix)
{
    return slice_is(slice_head(s, strlen(prefix)), prefix);
}

bool slice_ends_with(struct slice s, const char *suffix)
{
    size_t len = strlen(suffix);

    return s.len >= len && slice_is(slice_skip(s, s.len - len), suffix);
}

bool slice_contains(struct slice s, const char *text)
{
    return s.len && memmem(s.data, s.len, text, strlen(text));
}

size_t slice_span(struct slice s, const char *characters)
{
    size_t len = 0;

    while (len < s.len && s.data[len] && strchr(characters, s.data[len]))
        len++;
    return len;
}

bool slice_eat(struct slice *s, const char *prefix)
{
    if (!slice_starts_with(*s, prefix))
        return false;
    *s = slice_skip(*s, strlen(prefix));
    return true;
}

struct slice slice_trim(struct slice s)
{
    while (s.len && isspace((unsigned char)s.data[0]))
        s = slice_skip(s, 1);
    while (s.len && isspace((unsigned char)s.data[s.len - 1]))
        s.len--;
    return s;
}

bool slice_split(struct slice *rest, char separator, struct slice *field)
{
    if (rest->len == 0)
        return false;

    const char *end = memchr(rest->data, separator, rest->len);
    *field = slice_head(*rest, end ? (size_t)(end - rest->data) : rest->len);
    *rest = slice_skip(*rest, field->len + 1);
    return true;
}

const char *slice_next_string(struct slice *rest)
{
    const char *string = rest->data;

    if (rest->len == 0 || !memchr(string, '\0', rest->len))
        return NULL;
    *rest = slice_skip(*rest, strlen(string) + 1);
    return string;
}

int slice_to_int(struct slice s, int64_t min, int64_t max, int64_t *value)
{
    int sign = slice_eat(&s, "-") ? -1 : 1;
    int64_t number = 0;

    if (s.len == 0)
        return -EINVAL;
    for (size_t i = 0; i < s.len; i++) {
        if (!isdigit((unsigned char)s.data[i]))
            return -EINVAL;
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, sign * (s.data[i] - '0'), &number))
            return -ERANGE;
    }
    if (number < min || number > max)
        return -ERANGE;
    *value = number;
    return 0;
}

char *slice_to_string(struct slice s)
{
    AUTO_FREE char *text = xmalloc(s.len + 1);

    return slice_copy(s, text, s.len + 1) ? TAKE_PTR(text) : NULL;
}

bool slice_copy(struct slice s, char *text, size_t size)
{
    if (s.len >= size || (s.len && memchr(s.data, '\0', s.len)))
        return false;
    if (s.len)
        memcpy(text, s.data, s.len);
    text[s.len] = '\0';
    return true;
}
