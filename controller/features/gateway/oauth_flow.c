#include "controller/features/gateway/oauth_flow.h"

#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/oauth_discovery.h"
#include "controller/features/gateway/upstream.h"
#include "controller/features/gateway/url.h"
#include "lib/base/digest.h"

#define RANDOM_TEXT_SIZE 65
#define PROBE_TIMEOUT_MS (30 * 1000)

static bool offers(const cJSON *metadata, const char *key, const char *wanted)
{
    return json_array_has(json_get(metadata, key), wanted);
}

/* Uses the server as a workspace would, so that it says what it wants. */
static int provoke_challenge(struct registration *registration, struct error *err)
{
    AUTO_UPSTREAM struct upstream *upstream = upstream_start(registration, NULL, NULL, NULL);
    AUTO_UPSTREAM_CALL struct upstream_call call = {.method = "tools/list"};
    SCOPED_TIMEOUT(PROBE_TIMEOUT_MS);

    int r = upstream_wait_ready(upstream, err) ?: upstream_call(upstream, &call, err);
    upstream_end(upstream, ECANCELED, "it has been probed");
    upstream_wait_closed(upstream);
    return r;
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
static void choose_scope(cJSON *grant, const struct registration *registration, const char *asked,
                         const cJSON *old, const struct oauth_discovery *discovery)
{
    AUTO_FREE char *wanted = oauth_challenge_parameter(registration->challenge, "scope");
    AUTO_FREE char *error = oauth_challenge_parameter(registration->challenge, "error");
    const char *configured = json_get_string(registration->spec, "scope");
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

static int register_client(const struct registration *registration, const cJSON *provider,
                           const char *redirect, cJSON *client, struct error *err)
{
    struct fetch fetch =
        oauth_fetch(registration, json_get_string(provider, "registration_endpoint"));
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
static int choose_client(cJSON *grant, const struct registration *registration, const cJSON *old,
                         const cJSON *provider, const char *redirect, struct error *err)
{
    const char *configured = json_get_string(registration->spec, "clientId");
    const char *document = json_get_string(registration->spec, "clientMetadataUrl");
    cJSON *client = cJSON_AddObjectToObject(grant, "client");

    if (configured ||
        (document && json_get_bool(provider, "client_id_metadata_document_supported", false))) {
        json_set_string(client, "id", configured ?: document);
        json_set_string(client, "method", configured ? secret_method(provider) : "none");
        return 0;
    }
    if (json_get(old, "refused") ||
        !streq(json_get_string(json_get(old, "client"), "redirectUri"), redirect))
        return register_client(registration, provider, redirect, client, err);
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

/* The address goes to a browser, so it must be nothing but a web page. */
static int make_url(cJSON *flow, const cJSON *provider, cJSON *result, struct error *err)
{
    const char *page = json_get_string(provider, "authorization_endpoint");
    const cJSON *grant = json_get(flow, "grant");
    char state[RANDOM_TEXT_SIZE], verifier[RANDOM_TEXT_SIZE];
    AUTO_BUF struct buf query = {0};
    AUTO_URL struct url url = {0};

    if (url_parse(page, &url, err) < 0 || (!url.secure && !url_is_loopback(&url)))
        return error_set(err, EPERM, "the provider's authorization endpoint is not an HTTPS URL");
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
    json_set_format(result, "url", "%s%c%s", page, url.query ? '&' : '?', buf_string(&query));
    return 0;
}

static int plan(struct registration *registration, const struct oauth_discovery *discovery,
                const cJSON *params, cJSON *flow, struct error *err)
{
    const cJSON *provider = discovery->provider;
    const char *issuer = json_get_string(provider, "issuer");
    const char *redirect = json_get_string(params, "redirectUri");
    cJSON *grant = cJSON_AddObjectToObject(flow, "grant");
    AUTO_JSON cJSON *old = NULL;

    if (!offers(provider, "code_challenge_methods_supported", "S256"))
        return error_set(err, ENOTSUP, "%s does not offer PKCE with S256, which MCP needs", issuer);
    oauth_load(registration, &old, err);
    if (old && !streq(json_get_string(old, "issuer"), issuer)) {
        if (json_get(registration->spec, "clientId"))
            return error_set(err, EPERM,
                             "the server now names another provider, %s, than the one that its "
                             "client id is for; if that is right, run `berth mcp auth rm %s` first",
                             issuer, registration->name);
        cJSON_Delete(TAKE_PTR(old));
    }

    json_set_string(flow, "redirectUri", redirect);
    json_set_bool(flow, "expectsIssuer",
                  json_get_bool(provider, "authorization_response_iss_parameter_supported", false));
    json_set_string(grant, "issuer", issuer);
    json_set_string(grant, "tokenEndpoint", json_get_string(provider, "token_endpoint"));
    json_set_string(grant, "resource",
                    json_get_string(discovery->resource, "resource") ?: discovery->url);
    choose_scope(grant, registration, json_get_string(params, "scope"), old, discovery);
    return choose_client(grant, registration, old, provider, redirect, err);
}

int oauth_flow_begin(struct registration *registration, const cJSON *params, cJSON *result,
                     struct error *err)
{
    CLEANUP(oauth_discovery_free) struct oauth_discovery discovery = {0};
    AUTO_JSON cJSON *flow = cJSON_CreateObject();
    AUTO_FREE char *key = registry_header_credential(registration);
    bool if_needed = json_get_bool(params, "ifNeeded", false);

    if (!json_get(registration->spec, "url"))
        return error_set(err, EINVAL,
                         "%s is not a remote server, so it has no OAuth; it takes "
                         "secrets through --env",
                         registration->name);
    if (if_needed && key)
        return 0;
    int r = registration->challenge ? -EACCES : provoke_challenge(registration, err);
    if (if_needed && r != -EACCES)
        return r;

    AUTO_FREE char *challenge = xstrdup(registration->challenge);
    r = oauth_discover(registration, challenge, &discovery, err)
            ?: plan(registration, &discovery, params, flow, err)
                   ?: make_url(flow, discovery.provider, result, err);
    if (r == 0) {
        cJSON_Delete(registration->flow);
        registration->flow = TAKE_PTR(flow);
    }
    return r;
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
    if ((r = fiber_lock(&registration->grant_lock)) < 0)
        return error_sys(err, r, "cannot finish the authorization");
    r = oauth_redeem(registration, json_get(flow, "grant"), &form, err);
    fiber_unlock(&registration->grant_lock);
    if (r == 0)
        free(TAKE_PTR(registration->challenge));
    return r;
}
