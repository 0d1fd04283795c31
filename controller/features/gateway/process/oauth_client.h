/* What is said to an OAuth provider. The controller keeps the grants: see ../oauth.h. */
#pragma once

#include "controller/features/gateway/fetch.h"

/*
 * Finds the provider and a client for {name, spec, url, challenge, old, redirectUri, scope}, where
 * `old` is the grant so far. Sets `flow`, and the `url` for the owner's browser.
 */
int oauth_client_plan(const cJSON *params, cJSON *result, struct error *err);

/*
 * Posts {url, spec, form, authorization} to a token endpoint, and sets the tokens that it gives.
 * `hidden` are starred out of its refusal. -EKEYREJECTED if it says no, as opposed to failing.
 */
int oauth_client_redeem(const cJSON *params, cJSON *result, struct error *err);
