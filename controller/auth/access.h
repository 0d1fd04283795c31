/* Who may use the HTTP endpoint: the tokens, and the checks against DNS rebinding. */
#pragma once

#include "controller/auth/principal.h"

/* The master token: BERTH_TOKEN, else <data>/token, which is made on first start. */
int access_load_token(struct error *err);
const char *access_token(void);

/*
 * Sets *client if the request shows the master token or a client's own. `path` is the request's,
 * and `authorization` that header's value or SLICE_NONE.
 */
bool access_identify(struct slice path, struct slice authorization, struct principal *client);

/* For a feature with a token of its own. `source` and `fix` are for the message. */
int access_check_token(struct slice text, const char *source, const char *fix, struct error *err);
bool access_bears(struct slice authorization, const char *secret);

/* Each takes a header's value. A browser on another site's page fails both. */
bool access_allows_host(struct slice host);
bool access_allows_origin(struct slice origin);

/* Whether it is a loopback name, or the address that the controller listens on. */
bool access_is_own_host(struct slice host);

/* BERTH_PUBLIC_URL with no path, or NULL. It is valid until the next wait. */
const char *access_public_origin(void);
