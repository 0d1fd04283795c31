/*
 * Using and keeping a server's OAuth grant. It is one secret, bound to the server's URL, that holds
 * {version, issuer, tokenEndpoint, resource, scope, client, accessToken, refreshToken, expiresAt}.
 */
#pragma once

#include "controller/features/gateway/registry.h"

/*
 * An access token, for the caller to free; or NULL if there is none. It is refreshed first if it is
 * about to expire or is the one `rejected`. However many ask at once, one refresh is made.
 */
int oauth_token(struct registration *registration, const char *rejected, char **token,
                struct error *err);

/* Fails with the command that the owner must run, given {status, challenge, wantsScope}. */
int oauth_explain_refusal(struct registration *registration, const cJSON *refusal,
                          struct error *err);

bool oauth_has_grant(const struct registration *registration);

/* The key of the first credential in its headers, for the caller to free; or NULL. */
char *oauth_header_instead(const struct registration *registration);

/* *grant is NULL if there is none. */
int oauth_load(const struct registration *registration, cJSON **grant, struct error *err);

/*
 * With the grant's lock held: posts `form` to the token endpoint as the grant's client, and stores
 * the grant with the new tokens. -EKEYREJECTED if the provider says no, as opposed to failing.
 */
int oauth_redeem(struct registration *registration, cJSON *grant, struct buf *form,
                 struct error *err);

/* -ENOKEY if there is none. */
int oauth_forget(struct registration *registration, struct error *err);

/* {state, issuer, scope, expiresAt, unsaved}, and no token. */
cJSON *oauth_describe(const struct registration *registration);

/* Puts a provider's `error` and `error_description` in words. */
int oauth_provider_error(const cJSON *reply, int code, struct error *err);

/*
 * `params` is {name, redirectUri, scope, ifNeeded}, and is added to. Sets `url` in the result,
 * unless `ifNeeded` was asked and the server needs no authorization.
 */
int oauth_flow_begin(struct registration *registration, cJSON *params, cJSON *result,
                     struct error *err);

/* `response` is the query of the redirect. -ESRCH if it is not for this flow, which goes on. */
int oauth_flow_finish(struct registration *registration, const char *response, struct error *err);
