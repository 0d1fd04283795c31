/* Text with ${name} placeholders. ${$} is a dollar sign, for text that would otherwise be one. */
#pragma once

#include "lib/base/buf.h"

#define TEMPLATE_NAME_MAX 64

/* Letters, digits, dots, dashes and underscores: a name for a placeholder or a server. */
bool template_is_name(struct slice text);

/* `text` cut to that length, with a dash for each other character. The caller frees it. */
char *template_make_name(struct slice text);

/* Appends the text up to the next placeholder, and gives its name or "". False at the end. */
bool template_next(struct slice *rest, struct buf *text, char name[TEMPLATE_NAME_MAX + 1]);

/* Appends to a template what is to stay text, whatever it holds. */
void template_add_text(struct buf *template, struct slice text);
void template_add_placeholder(struct buf *template, const char *name);
