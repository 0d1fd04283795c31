#include "controller/features/gateway/process/oauth_client.h"

#include "controller/base/mask.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/process/oauth_discovery.h"
#include "controller/features/gateway/url.h"
#include "lib/base/digest.h"

#define RANDOM_TEXT_SIZE 65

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
static void choose_scope(cJSON *grant, const cJSON *params, const cJSON *old,
                         const struct oauth_discovery *discovery)
{
    const char *asked = json_get_string(params, "scope");
    const char *challenge = json_get_string(params, "challenge");
    AUTO_FREE char *wanted = oauth_challenge_parameter(challenge, "scope");
    AUTO_FREE char *error = oauth_challenge_parameter(challenge, "error");
    const char *configured = json_get_string(json_get(params, "spec"), "scope");
    AUTO_BUF struct buf scopes = {0};
    const cJSON *each;

    add_scopes(&scopes, asked ?: json_get_string(old, "scope") ?: configured);
    if (!asked && (!configured || streq(error, "insufficient_scope")))
        add_scopes(&scopes, wanted);
    if (!scopes.len)
        cJSON_ArrayForEach(each, json_get(discovery->resource, "scopes_supported"))
            add_scopes(&scopes, json_as_string(each));
    if (scopes.len && offers(discovery->provider, "scopes_supported", "offline_access"))
        add_scopes(&scopes, "offline_access");
    json_set_string(grant, "scope", scopes.len ? buf_string(&scopes) : NULL);
}

static const char *secret_method(const cJSON *provider)
{
    const char *key = "token_endpoint_auth_methods_supported";

    return offers(provider, key, "client_secret_post") &&
                   !offers(provider, key, "client_secret_basic")
               ? "client_secret_post"
               : "client_secret_basic";
}

static int register_client(const cJSON *spec, const cJSON *provider, const char *redirect,
                           cJSON *client, struct error *err)
{
    struct fetch fetch = oauth_fetch(spec, json_get_string(provider, "registration_endpoint"));
    const char *key = "token_endpoint_auth_methods_supported";
    const char *method = !json_get(provider, key) || offers(provider, key, "none")
                             ? "none"
                             : secret_method(provider);
    AUTO_JSON cJSON *request = cJSON_CreateObject(), *reply = NULL;
    AUTO_BUF struct buf headers = {0}, body = {0};

    if (!fetch.url)
        return error_set(err, ENOTSUP,
                         "the provider does not register clients by itself; make an OAuth app "
                         "there, and register the server with --client-id and --callback-port");
    json_set_string(request, "client_name", "Berth");
    json_set_string(request, "application_type", "native");
    json_set_string(request, "token_endpoint_auth_method", method);
    json_append_string(cJSON_AddArrayToObject(request, "redirect_uris"), redirect);
    json_set_raw(request, "grant_types", slice_of("[\"authorization_code\",\"refresh_token\"]"));
    json_set_raw(request, "response_types", slice_of("[\"code\"]"));
    json_print(&body, request);
    fetch_add_header(&headers, "Content-Type", slice_of("application/json"), err);
    fetch.method = "POST";
    fetch.headers = buf_slice(&headers);
    fetch.body = buf_slice(&body);

    int status = fetch_json(&fetch, &reply, err);
    if (status >= 0 && (status / 100 != 2 || !json_get_string(reply, "client_id")))
        status = oauth_provider_error(reply, EREMOTE, err);
    if (status < 0)
        return error_wrap(err, status, "cannot register as a client (--client-id names one)");
    json_set_string(client, "id", json_get_string(reply, "client_id"));
    json_set_string(client, "secret", json_get_string(reply, "client_secret"));
    json_set_string(client, "method",
                    json_get_string(reply, "token_endpoint_auth_method") ?: method);
    json_set_string(client, "redirectUri", redirect);
    return 0;
}

/* `old` is the earlier grant if that is from the same provider. */
static int choose_client(cJSON *grant, const cJSON *spec, const cJSON *old, const cJSON *provider,
                         const char *redirect, struct error *err)
{
    const char *configured = json_get_string(spec, "clientId");
    const char *document = json_get_string(spec, "clientMetadataUrl");
    cJSON *client = cJSON_AddObjectToObject(grant, "client");

    if (configured ||
        (document && json_get_bool(provider, "client_id_metadata_document_supported", false))) {
        json_set_string(client, "id", configured ?: document);
        json_set_string(client, "method", configured ? secret_method(provider) : "none");
        return 0;
    }
    if (json_get(old, "refused") ||
        !streq(json_get_string(json_get(old, "client"), "redirectUri"), redirect))
        return register_client(spec, provider, redirect, client, err);
    json_set(grant, "client", cJSON_Duplicate(json_get(old, "client"), true));
    return 0;
}

static void add_challenge(struct buf *query, const char *verifier)
{
    char challenge[SHA256_BASE64URL_SIZE];

    digest_sha256_base64url(slice_of(verifier), challenge);
    url_add_field(query, "code_challenge", challenge);
    url_add_field(query, "code_challenge_method", "S256");
}

static void make_url(cJSON *flow, const cJSON *provider, cJSON *result)
{
    const char *page = json_get_string(provider, "authorization_endpoint") ?: "";
    const cJSON *grant = json_get(flow, "grant");
    char state[RANDOM_TEXT_SIZE], verifier[RANDOM_TEXT_SIZE];
    AUTO_BUF struct buf query = {0};

    random_hex(state, sizeof(state));
    random_hex(verifier, sizeof(verifier));
    json_set_string(flow, "state", state);
    json_set_string(flow, "verifier", verifier);

    url_add_field(&query, "response_type", "code");
    url_add_field(&query, "client_id", json_get_string(json_get(grant, "client"), "id"));
    url_add_field(&query, "redirect_uri", json_get_string(flow, "redirectUri"));
    url_add_field(&query, "scope", json_get_string(grant, "scope"));
    url_add_field(&query, "resource", json_get_string(grant, "resource"));
    url_add_field(&query, "state", state);
    add_challenge(&query, verifier);
    json_set_format(result, "url", "%s%c%s", page, strchr(page, '?') ? '&' : '?',
                    buf_string(&query));
}

static int plan(const struct oauth_discovery *discovery, const cJSON *params, cJSON *flow,
                struct error *err)
{
    const cJSON *provider = discovery->provider;
    const char *issuer = json_get_string(provider, "issuer");
    const char *redirect = json_get_string(params, "redirectUri");
    cJSON *grant = cJSON_AddObjectToObject(flow, "grant");
    const cJSON *spec = json_get(params, "spec"), *old = json_get(params, "old");

    if (!offers(provider, "code_challenge_methods_supported", "S256"))
        return error_set(err, ENOTSUP, "%s does not offer PKCE with S256, which MCP needs", issuer);
    if (old && !streq(json_get_string(old, "issuer"), issuer)) {
        if (json_get(spec, "clientId"))
            return error_set(err, EPERM,
                             "the server now names another provider, %s, than the one that its "
                             "client id is for; if that is right, run `berth mcp auth rm %s` first",
                             issuer, json_get_string(params, "name"));
        old = NULL;
    }

    json_set_string(flow, "redirectUri", redirect);
    json_set_bool(flow, "expectsIssuer",
                  json_get_bool(provider, "authorization_response_iss_parameter_supported", false));
    json_set_string(grant, "issuer", issuer);
    json_set_string(grant, "tokenEndpoint", json_get_string(provider, "token_endpoint"));
    json_set_string(grant, "resource",
                    json_get_string(discovery->resource, "resource")
                        ?: json_get_string(params, "url"));
    choose_scope(grant, params, old, discovery);
    return choose_client(grant, spec, old, provider, redirect, err);
}

int oauth_client_plan(const cJSON *params, cJSON *result, struct error *err)
{
    CLEANUP(oauth_discovery_free) struct oauth_discovery discovery = {0};
    cJSON *flow = cJSON_AddObjectToObject(result, "flow");

    int r = oauth_discover(json_get(params, "spec"), json_get_string(params, "url"),
                           json_get_string(params, "challenge"), &discovery, err);
    if (r == 0 && (r = plan(&discovery, params, flow, err)) == 0)
        make_url(flow, discovery.provider, result);
    return r;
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
    struct fetch fetch = oauth_fetch(json_get(params, "spec"), json_get_string(params, "url"));
    const char *authorization = json_get_string(params, "authorization");
    AUTO_BUF struct buf headers = {0};
    AUTO_JSON cJSON *reply = NULL;
    SCOPED_SHIELD(); /* once it is sent the old token is spent */

    fetch_add_header(&headers, "Accept", slice_of("application/json"), err);
    if (authorization)
        fetch_add_header(&headers, "Authorization", slice_of(authorization), err);
    fetch.method = "POST";
    fetch.headers = buf_slice(&headers);
    fetch.body = slice_of(json_get_string(params, "form"));
    int status = fetch_json(&fetch, &reply, err);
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
