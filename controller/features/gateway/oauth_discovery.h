/* Finds out who authorizes access to a server (RFC 9728), and how (RFC 8414, OpenID Connect). */
#pragma once

#include "controller/features/gateway/registry.h"

struct oauth_discovery {
    char *url;       /* the server's */
    cJSON *resource; /* the server's metadata; NULL if it has none */
    cJSON *provider; /* the authorization server's, whose issuer has been checked */
};

/* `challenge` may be NULL. */
int oauth_discover(const struct registration *registration, const char *challenge,
                   struct oauth_discovery *discovery, struct error *err);
void oauth_discovery_free(struct oauth_discovery *discovery);
