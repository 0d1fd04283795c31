/* Edits JSON objects as text, so that whatever is not edited keeps its own bytes. */
#pragma once

#include "lib/json/json_text.h"

/* Begins a member, or with a SLICE_NONE key an element, of the container that `out` has open. */
void rewrite_begin(struct buf *out, struct slice quoted_key);

/* Adds a member to the object that `out` has open, unless `value` is absent. */
void rewrite_add(struct buf *out, const char *key, struct slice value);

/* Adds the members of `object`, except those named in a list that ends with NULL. */
void rewrite_copy(struct buf *out, struct slice object, const char *const *except);
#define REWRITE_EXCEPT(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Appends `object` with one member set: to JSON text, or to a string. */
int rewrite_set(struct buf *out, struct slice object, const char *key, struct slice value);
int rewrite_set_string(struct buf *out, struct slice object, const char *key, const char *text);

bool rewrite_is_one_of(struct slice key, const char *const *names);
bool rewrite_array_has(struct slice array, const char *text);
