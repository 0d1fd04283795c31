/*
 * The authorization code flow, with PKCE. The daemon keeps the verifier and gets the tokens; the
 * command line only takes the owner to the provider and brings back the address of the redirect.
 */
#pragma once

#include "controller/features/gateway/registry.h"

/*
 * `params` is {name, redirectUri, scope, ifNeeded}, and is added to. Sets `url` in the result,
 * unless `ifNeeded` was asked and the server needs no authorization.
 */
int oauth_flow_begin(struct registration *registration, cJSON *params, cJSON *result,
                     struct error *err);

/* `response` is the query of the redirect. -ESRCH if it is not for this flow, which goes on. */
int oauth_flow_finish(struct registration *registration, const char *response, struct error *err);
