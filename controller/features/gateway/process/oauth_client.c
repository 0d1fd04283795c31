/* Berth as a provider's client: registering, asking for a grant, and getting its tokens. */
#include "controller/base/mask.h"
#include "controller/base/url.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/process/oauth.h"
#include "lib/base/digest.h"

#define RANDOM_TEXT_SIZE 65
#define AUTH_METHODS "token_endpoint_auth_methods_supported"

/* What an authorization is planned from. `old` is the earlier grant, if from the same provider. */
struct plan {
    const cJSON *params, *spec, *old, *resource, *provider;
    const char *redirect;
};

static bool offers(const cJSON *metadata, const char *key, const char *wanted)
{
    return json_array_has(json_get(metadata, key), wanted);
}

static void add_scopes(struct buf *scopes, const char *list)
{
    struct slice rest = slice_of(list), scope, earlier;

    while (slice_split(&rest, ' ', &scope)) {
        struct slice kept = buf_slice(scopes);
        bool known = !scope.len;

        while (!known && slice_split(&kept, ' ', &earlier))
            known = slice_equal(earlier, scope);
        if (!known)
            buf_printf(scopes, "%s%.*s", scopes->len ? " " : "", (int)scope.len, scope.data);
    }
}

/* What was granted before is kept, unless the owner now says exactly what to ask for. */
static cJSON *choose_scope(const struct plan *plan)
{
    const char *asked = json_get_string(plan->params, "scope");
    const char *challenge = json_get_string(plan->params, "challenge");
    AUTO_FREE char *wanted = oauth_challenge_parameter(challenge, "scope");
    AUTO_FREE char *error = oauth_challenge_parameter(challenge, "error");
    const char *configured = json_get_string(plan->spec, "scope");
    AUTO_BUF struct buf scopes = {0};
    const cJSON *each;

    add_scopes(&scopes, asked ?: json_get_string(plan->old, "scope") ?: configured);
    if (!asked && (!configured || streq(error, "insufficient_scope")))
        add_scopes(&scopes, wanted);
    if (!scopes.len)
        cJSON_ArrayForEach(each, json_get(plan->resource, "scopes_supported"))
            add_scopes(&scopes, json_as_string(each));
    if (scopes.len && offers(plan->provider, "scopes_supported", "offline_access"))
        add_scopes(&scopes, "offline_access");
    return json_string(scopes.len ? buf_string(&scopes) : NULL);
}

static const char *secret_method(const cJSON *provider)
{
    bool only_in_form = offers(provider, AUTH_METHODS, "client_secret_post") &&
                        !offers(provider, AUTH_METHODS, "client_secret_basic");

    return only_in_form ? "client_secret_post" : "client_secret_basic";
}

static int register_client(const struct plan *plan, cJSON **client, struct error *err)
{
    const char *url = json_get_string(plan->provider, "registration_endpoint");
    bool may_be_public =
        !json_get(plan->provider, AUTH_METHODS) || offers(plan->provider, AUTH_METHODS, "none");
    const char *method = may_be_public ? "none" : secret_method(plan->provider);
    AUTO_JSON cJSON *reply = NULL;
    AUTO_BUF struct buf body = {0};

    if (!url)
        return error_set(err, ENOTSUP,
                         "the provider does not register clients by itself; make an OAuth app "
                         "there, and register the server with --client-id and --callback-port");
    AUTO_JSON cJSON *request =
        JSON_OF({"client_name", json_string("Berth")}, {"application_type", json_string("native")},
                {"token_endpoint_auth_method", json_string(method)},
                {"redirect_uris", cJSON_CreateStringArray(&plan->redirect, 1)},
                {"grant_types", json_raw(slice_of("[\"authorization_code\",\"refresh_token\"]"))},
                {"response_types", json_raw(slice_of("[\"code\"]"))});
    json_print(&body, request);

    struct fetch fetch = {"POST", url, FETCH_SENDS_JSON, .body = buf_slice(&body)};
    int status = oauth_fetch(plan->spec, fetch, &reply, err);
    if (status >= 0 && (status / 100 != 2 || !json_get_string(reply, "client_id")))
        status = oauth_provider_error(reply, EREMOTE, err);
    if (status < 0)
        return error_wrap(err, status, "cannot register as a client (--client-id names one)");
    method = json_get_string(reply, "token_endpoint_auth_method") ?: method;
    *client =
        JSON_OF({"id", json_string(json_get_string(reply, "client_id"))},
                {"secret", json_string(json_get_string(reply, "client_secret"))},
                {"method", json_string(method)}, {"redirectUri", json_string(plan->redirect)});
    return 0;
}

static int choose_client(const struct plan *plan, cJSON **client, struct error *err)
{
    const char *configured = json_get_string(plan->spec, "clientId");
    const char *document = json_get_string(plan->spec, "clientMetadataUrl");
    const cJSON *earlier = json_get(plan->old, "refused") ? NULL : json_get(plan->old, "client");

    if (configured)
        *client = JSON_OF({"id", json_string(configured)},
                          {"method", json_string(secret_method(plan->provider))});
    else if (document &&
             json_get_bool(plan->provider, "client_id_metadata_document_supported", false))
        *client = JSON_OF({"id", json_string(document)}, {"method", json_string("none")});
    else if (streq(json_get_string(earlier, "redirectUri"), plan->redirect))
        *client = cJSON_Duplicate(earlier, true);
    else
        return register_client(plan, client, err);
    return 0;
}

/* Takes `grant`. */
static void make_flow(const struct plan *plan, cJSON *grant, cJSON *result)
{
    const char *page = json_get_string(plan->provider, "authorization_endpoint") ?: "";
    bool names_itself =
        json_get_bool(plan->provider, "authorization_response_iss_parameter_supported", false);
    char state[RANDOM_TEXT_SIZE], verifier[RANDOM_TEXT_SIZE], challenge[SHA256_BASE64URL_SIZE];
    AUTO_BUF struct buf query = {0};

    random_hex(state, sizeof(state));
    random_hex(verifier, sizeof(verifier));
    digest_sha256_base64url(slice_of(verifier), challenge);
    json_set(result, "flow",
             JSON_OF({"grant", grant}, {"redirectUri", json_string(plan->redirect)},
                     {"state", json_string(state)}, {"verifier", json_string(verifier)},
                     {"expectsIssuer", json_bool(names_itself)}));

    url_add_field(&query, "response_type", "code");
    url_add_field(&query, "client_id", json_get_string(json_get(grant, "client"), "id"));
    url_add_field(&query, "redirect_uri", plan->redirect);
    url_add_field(&query, "scope", json_get_string(grant, "scope"));
    url_add_field(&query, "resource", json_get_string(grant, "resource"));
    url_add_field(&query, "state", state);
    url_add_field(&query, "code_challenge", challenge);
    url_add_field(&query, "code_challenge_method", "S256");
    json_set_format(result, "url", "%s%c%s", page, strchr(page, '?') ? '&' : '?',
                    buf_string(&query));
}

int oauth_client_plan(const cJSON *params, cJSON *result, struct error *err)
{
    AUTO_JSON cJSON *resource = NULL, *provider = NULL;
    cJSON *client = NULL;

    int r = oauth_discover(params, &resource, &provider, err);
    if (r < 0)
        return r;
    const char *issuer = json_get_string(provider, "issuer");
    const cJSON *spec = json_get(params, "spec"), *old = json_get(params, "old");
    bool moved = old && !streq(json_get_string(old, "issuer"), issuer);
    if (!offers(provider, "code_challenge_methods_supported", "S256"))
        return error_set(err, ENOTSUP, "%s does not offer PKCE with S256, which MCP needs", issuer);
    if (moved && json_get(spec, "clientId"))
        return error_set(err, EPERM,
                         "the server now names another provider, %s, than the one that its "
                         "client id is for; if that is right, run `berth mcp auth rm %s` first",
                         issuer, json_get_string(params, "name"));

    const struct plan plan = {params,   spec,     moved ? NULL : old,
                              resource, provider, json_get_string(params, "redirectUri")};
    if ((r = choose_client(&plan, &client, err)) < 0)
        return r;
    const char *audience = json_get_string(resource, "resource") ?: json_get_string(params, "url");
    cJSON *grant =
        JSON_OF({"issuer", json_string(issuer)}, {"resource", json_string(audience)},
                {"tokenEndpoint", json_string(json_get_string(provider, "token_endpoint"))},
                {"scope", choose_scope(&plan)}, {"client", client});
    make_flow(&plan, grant, result);
    return 0;
}

/* Some providers quote the token that they refuse, and their words reach a workstation. */
static void mask_member(cJSON *reply, const char *key, const cJSON *secrets)
{
    AUTO_BUF struct buf words = {0};
    const cJSON *secret;

    if (json_as_bytes(&words, json_get(reply, key)) < 0)
        return;
    cJSON_ArrayForEach(secret, secrets) {
        AUTO_FREE char *as_sent = http_escape(secret->valuestring);
        mask_overwrite(&words, secret->valuestring);
        mask_overwrite(&words, as_sent);
    }
    json_set_text(reply, key, buf_slice(&words));
}

int oauth_client_redeem(const cJSON *params, cJSON *result, struct error *err)
{
    const char *authorization = json_get_string(params, "authorization");
    AUTO_BUF struct buf headers = {0};
    AUTO_JSON cJSON *reply = NULL;
    SCOPED_SHIELD(); /* once it is sent the old token is spent */

    buf_puts(&headers, "Accept: application/json\n");
    if (authorization)
        fetch_add_header(&headers, "Authorization", slice_of(authorization), err);
    struct fetch fetch = {"POST", json_get_string(params, "url"), buf_string(&headers),
                          .body = slice_of(json_get_string(params, "form"))};
    int status = oauth_fetch(json_get(params, "spec"), fetch, &reply, err);
    if (status < 0)
        return status;
    mask_member(reply, "error", json_get(params, "hidden"));
    mask_member(reply, "error_description", json_get(params, "hidden"));

    const char *error = json_get_string(reply, "error"),
               *type = json_get_string(reply, "token_type");
    bool is_final = streq(error, "invalid_grant") || streq(error, "invalid_client") ||
                    streq(error, "unauthorized_client");
    if (error)
        return oauth_provider_error(reply, is_final ? EKEYREJECTED : EREMOTEIO, err);
    if (status / 100 != 2 || !json_get_string(reply, "access_token"))
        return error_set(err, EREMOTEIO, "the provider answered HTTP %d with no token", status);
    if (type && strcasecmp(type, "bearer") != 0)
        return error_set(err, EPROTO, "the provider's token is not a Bearer token");
    json_set_string(result, "access_token", json_get_string(reply, "access_token"));
    json_set_string(result, "refresh_token", json_get_string(reply, "refresh_token"));
    json_set(result, "expires_in", cJSON_CreateNumber(json_get_number(reply, "expires_in", 0)));
    return 0;
}
