#include "controller/features/gateway/template.h"

#define NAME_CHARACTERS LETTERS_AND_DIGITS "._-"

static bool fits_in_name(char c)
{
    return c && strchr(NAME_CHARACTERS, c);
}

bool template_is_name(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!fits_in_name(text.data[i]))
            return false;
    return text.len && text.len <= TEMPLATE_NAME_MAX;
}

char *template_make_name(struct slice text)
{
    char *name = xcalloc(TEMPLATE_NAME_MAX + 1, 1);

    for (size_t i = 0; i < MIN(text.len, TEMPLATE_NAME_MAX); i++)
        name[i] = (char)(fits_in_name(text.data[i]) ? text.data[i] : '-');
    return name;
}

static bool take_placeholder(struct slice *rest, char name[TEMPLATE_NAME_MAX + 1])
{
    struct slice inner = *rest;
    const char *end = slice_eat(&inner, "${")
                          ? memchr(inner.data, '}', MIN(inner.len, TEMPLATE_NAME_MAX + 1))
                          : NULL;
    struct slice word = slice_head(inner, end ? (size_t)(end - inner.data) : 0);

    if (!template_is_name(word))
        return false;
    slice_copy(word, name, TEMPLATE_NAME_MAX + 1);
    *rest = slice_skip(inner, word.len + 1);
    return true;
}

bool template_next(struct slice *rest, struct buf *text, char name[TEMPLATE_NAME_MAX + 1])
{
    bool any = rest->len;

    *name = '\0';
    while (rest->len && !take_placeholder(rest, name)) {
        buf_putc(text, *rest->data);
        if (!slice_eat(rest, "${$}"))
            *rest = slice_skip(*rest, 1);
    }
    return any;
}

void template_add_text(struct buf *template, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '{' && slice_ends_with(buf_slice(template), "$"))
            buf_puts(template, "{$}");
        buf_putc(template, text.data[i]);
    }
}

void template_add_placeholder(struct buf *template, const char *name)
{
    buf_printf(template, "${%s}", name);
}
