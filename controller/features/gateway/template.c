#include "controller/features/gateway/template.h"

#define NAME_CHARACTERS LETTERS_AND_DIGITS "._-"

bool template_is_name(struct slice text)
{
    return text.len && text.len <= TEMPLATE_NAME_MAX &&
           slice_span(text, NAME_CHARACTERS) == text.len;
}

char *template_make_name(struct slice text)
{
    char *name = xcalloc(TEMPLATE_NAME_MAX + 1, 1);

    for (size_t i = 0; i < MIN(text.len, TEMPLATE_NAME_MAX); i++)
        name[i] = (char)(template_is_name(SLICE(text.data + i, 1)) ? text.data[i] : '-');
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
