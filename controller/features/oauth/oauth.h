/*
 * OAuth 2.1, with Berth as both the resource and its authorization server. It is served only while
 * BERTH_PUBLIC_URL is set. Every client is public, and so has no secret; signing in makes a grant
 * (auth/grant.h), which the owner lists and revokes like any token.
 */
#pragma once

#include "controller/base/feature.h"
#include "controller/serve/route.h"

#define OAUTH_FORM_MAX (8 * KIB)
#define OAUTH_AUTHORIZE_PATH "/oauth/authorize"

void oauth_serve_authorize(struct http_incoming *request);
void oauth_serve_token(struct http_incoming *request);
void oauth_serve_revoke(struct http_incoming *request);

/* The body as url_fields reads it, or NULL. */
cJSON *oauth_read_form(struct http_incoming *request);

/* `words` are ASCII, with no quote or backslash. */
void oauth_refuse(struct http_incoming *request, unsigned status, const char *code,
                  const char *words);

/* Whether a request's `resource`, which may be NULL, means this server. */
bool oauth_is_our_resource(const char *resource);

/* Counts how often strangers have something done. Zeroed is unused. */
struct oauth_rate {
    int64_t minute_ends;
    unsigned count;
};
bool oauth_rate_allows(struct oauth_rate *rate, unsigned per_minute);
