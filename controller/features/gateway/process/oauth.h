/* What is said to an OAuth provider. The controller keeps the grants: see ../oauth.h. */
#pragma once

#include "controller/base/fetch.h"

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

/* As fetch_json, under the server's address check and the rule that OAuth needs HTTPS. */
int oauth_fetch(const cJSON *spec, struct fetch fetch, cJSON **reply, struct error *err);

/* A parameter of a Bearer challenge, for the caller to free; or NULL. */
char *oauth_challenge_parameter(const char *challenge, const char *name);

/*
 * For the params of a plan: the server's metadata, if it has any, and that of its provider, whose
 * issuer has been checked. The caller frees both, also after a failure.
 */
int oauth_discover(const cJSON *params, cJSON **resource, cJSON **provider, struct error *err);
