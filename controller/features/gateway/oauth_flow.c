/*
 * The authorization code flow, with PKCE. The daemon keeps the verifier and gets the tokens; the
 * command line only takes the owner to the provider and brings back the address of the redirect.
 */
#include "controller/base/url.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/session.h"
#include "lib/base/digest.h"

#define PROBE_TIMEOUT_MS (30 * 1000)

/* Uses the server as a workspace would, so that it says what it wants. */
static int provoke_challenge(struct registration *registration, struct error *err)
{
    struct session session = {0};
    SCOPED_TIMEOUT(PROBE_TIMEOUT_MS);

    session_start(&session, registration, NULL);
    int r = session_call(&session, &(struct session_call){.method = "tools/list"}, err);
    session_end(&session, ECANCELED, "it has been probed");
    session_wait_closed(&session);
    return r == -EREMOTE ? 0 : r;
}

int oauth_flow_begin(struct registration *registration, cJSON *params, cJSON *result,
                     struct error *err)
{
    AUTO_FREE char *key = oauth_header_instead(registration);
    bool if_needed = json_get_bool(params, "ifNeeded", false);
    AUTO_JSON cJSON *planned = NULL;
    AUTO_URL struct url page = {0};
    cJSON *old;

    if (!json_get(registration->spec, "url"))
        return error_set(err, EINVAL,
                         "%s is not a remote server, so it has no OAuth; it takes "
                         "secrets through --env",
                         registration->name);
    if (if_needed && key)
        return 0;
    int r = registration->challenge ? -EACCES : provoke_challenge(registration, err);
    json_set_string(params, "url", json_get_string(registration->spec, "url"));
    if ((if_needed && r != -EACCES) ||
        (r = fill_url(registration, json_get(params, "url"), err)) < 0)
        return r;

    if (oauth_load(registration, &old, err) == 0 && old)
        json_set(params, "old", old);
    json_set(params, "spec", cJSON_Duplicate(registration->spec, true));
    json_set_string(params, "challenge", registration->challenge);
    if ((r = child_ask("authorize", params, &planned, err)) < 0)
        return r;

    /* The address goes to a browser, so it must be nothing but a web page. */
    if (url_parse(json_get_string(planned, "url"), &page, err) < 0 || page.in_the_clear)
        return error_set(err, EPERM, "the provider's authorization endpoint is not an HTTPS URL");
    json_set_string(result, "url", json_get_string(planned, "url"));
    cJSON_Delete(registration->flow);
    registration->flow = cJSON_DetachItemViaPointer(planned, json_get(planned, "flow"));
    return 0;
}

/* Before all else, even an error: with the wrong issuer, nothing in it can be believed. */
static int check_response(const cJSON *flow, const cJSON *fields, struct error *err)
{
    const char *issuer = json_get_string(json_get(flow, "grant"), "issuer");

    if ((json_get(fields, "iss") || json_get_bool(flow, "expectsIssuer", false)) &&
        !streq(json_get_string(fields, "iss"), issuer))
        return error_set(err, EPERM,
                         "the answer does not name %s as its issuer, so it was not used", issuer);
    if (json_get(fields, "error") || !json_get(fields, "code"))
        return oauth_provider_error(fields, EACCES, err);
    return 0;
}

int oauth_flow_finish(struct registration *registration, const char *response, struct error *err)
{
    AUTO_JSON cJSON *fields = url_fields(response), *flow = NULL;
    AUTO_BUF struct buf form = {0};

    if (!registration->flow ||
        !digest_equal_secret(slice_of(json_get_string(fields, "state") ?: ""),
                             slice_of(json_get_string(registration->flow, "state"))))
        return error_set(err, ESRCH, "that address is not the answer to the latest authorization");
    flow = TAKE_PTR(registration->flow);
    int r = check_response(flow, fields, err);
    if (r < 0)
        return r;

    url_add_field(&form, "grant_type", "authorization_code");
    url_add_field(&form, "code", json_get_string(fields, "code"));
    url_add_field(&form, "code_verifier", json_get_string(flow, "verifier"));
    url_add_field(&form, "redirect_uri", json_get_string(flow, "redirectUri"));
    SCOPED_CHANGE(&registration->grant_lock);
    if ((r = oauth_redeem(registration, json_get(flow, "grant"), &form, err)) == 0)
        free(TAKE_PTR(registration->challenge));
    return r;
}
