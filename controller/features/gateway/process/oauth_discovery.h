/* Finds out who authorizes access to a server (RFC 9728), and how (RFC 8414, OpenID Connect). */
#pragma once

#include "controller/features/gateway/fetch.h"

struct oauth_discovery {
    cJSON *resource; /* the server's metadata; NULL if it has none */
    cJSON *provider; /* the authorization server's, whose issuer has been checked */
};

/* A GET, under the server's address check and the rule that OAuth needs HTTPS. */
struct fetch oauth_fetch(const cJSON *spec, const char *url);

/* A parameter of a Bearer challenge, for the caller to free; or NULL. */
char *oauth_challenge_parameter(const char *challenge, const char *name);

/* `challenge` may be NULL. */
int oauth_discover(const cJSON *spec, const char *url, const char *challenge,
                   struct oauth_discovery *discovery, struct error *err);
void oauth_discovery_free(struct oauth_discovery *discovery);
