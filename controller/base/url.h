/* HTTP URLs and form data, by libcurl's parser: what is checked is what it will connect to. */
#pragma once

#include "lib/json/json.h"

/* It owns its strings. */
struct url {
    char *host;   /* in lower case, without brackets */
    char *origin; /* scheme, host, and the port unless it is the usual one */
    char *path;   /* without a final slash, so possibly empty */
    char *query;  /* or NULL */
    bool secure, loopback;
    bool in_the_clear; /* neither */
};

/* Takes only http and https, with no user name or password. */
int url_parse(const char *text, struct url *url, struct error *err);
void url_free(struct url *url);
#define AUTO_URL CLEANUP(url_free)

/* How much of `text` precedes its path or query. It need not be a valid URL. */
size_t url_origin_length(const char *text);

/* `reference` as seen from `base`, for the caller to free; or NULL. */
char *url_resolve(const char *base, struct slice reference);

/* Adds a field to form data or a query, unless `value` is NULL. */
void url_add_field(struct buf *form, const char *name, const char *value);

/* The fields of a query as an object of strings; NULL if one is repeated or holds a NUL. */
cJSON *url_fields(const char *query);
