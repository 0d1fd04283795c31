/*
 * The consent page. It has no script and sets no cookie. `sign_in` is as in authorize.c, and
 * `problem` is what was wrong with the last try, or NULL.
 */
#pragma once

#include "controller/serve/http.h"
#include "lib/json/json.h"

/* Begins the name of the field by which a workspace is chosen. */
#define PAGE_WORKSPACE_FIELD "workspace:"

/* The first is for anyone, so it names no workspace. */
void page_ask_for_code(struct http_incoming *request, const cJSON *sign_in, const char *problem);

/* `form` is what was chosen in the last try, or NULL. */
void page_ask_for_choice(struct http_incoming *request, const cJSON *sign_in, const char *ticket,
                         const cJSON *form, const char *problem);

void page_refuse(struct http_incoming *request, unsigned status, const char *problem);

/* Appends `markup`, with the next of `texts` in place of each @, escaped. */
void page_fill(struct buf *html, const char *markup, const char *const *texts);
