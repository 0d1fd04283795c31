/* The screen of a terminal job, kept by libvterm so that it can be read as text. */
#pragma once

#include "lib/json/json.h"

#define TERMINAL_ROWS 30
#define TERMINAL_COLUMNS 100

struct terminal;

/* Gets what the terminal itself types: answers to questions such as where the cursor is. */
typedef void terminal_typist(struct slice bytes, void *context);

struct terminal *terminal_new(uint16_t rows, uint16_t columns, terminal_typist *type,
                              void *context);
void terminal_free(struct terminal *terminal);

/* Takes any bytes, cut anywhere. */
void terminal_show(struct terminal *terminal, struct slice bytes);

/* Keeps the last screen as text and frees the rest. Nothing more may be shown or pressed. */
void terminal_freeze(struct terminal *terminal);

bool terminal_on_alternate_screen(const struct terminal *terminal);

/* Adds `screen`, without trailing blanks, and until it is frozen `cursor`. */
void terminal_describe(const struct terminal *terminal, cJSON *run);

/* Appends what a key sends in the terminal's present mode: "Enter", "Up", "F5", "C-c", "q"... */
int terminal_press(struct terminal *terminal, const char *key, struct buf *out, struct error *err);
