/* The descriptor, discovery and registration. */
#include "controller/features/oauth/oauth.h"

#include "controller/auth/access.h"
#include "controller/base/url.h"
#include "controller/features/oauth/client.h"
#include "controller/features/oauth/sign_in.h"

#define RESOURCE_METADATA_PATH "/.well-known/oauth-protected-resource"
#define REGISTRATIONS_PER_MINUTE 60

/* The owner decides what a client gets, so scopes carry no meaning, and any may be asked for. */
#define SCOPE "mcp"

#define STRINGS(...) json_strings(CHOICES(__VA_ARGS__))

cJSON *oauth_read_form(struct http_incoming *request)
{
    return buf_string(&request->body) ? url_fields(buf_string(&request->body)) : NULL;
}

void oauth_refuse(struct http_incoming *request, unsigned status, const char *code,
                  const char *words)
{
    AUTO_JSON cJSON *body =
        JSON_OF({"error", json_string(code)}, {"error_description", json_string(words)});

    route_reply_json(request, status, body);
}

bool oauth_is_our_resource(const char *resource)
{
    AUTO_URL struct url url = {0};

    return !resource || (url_parse(resource, &url, IGNORE_ERROR) == 0 &&
                         streq(url.origin, access_public_origin()) && !url.query &&
                         (!*url.path || streq(url.path, "/mcp")));
}

bool oauth_rate_allows(struct oauth_rate *rate, unsigned per_minute)
{
    if (now_ms() >= rate->minute_ends)
        *rate = (struct oauth_rate){.minute_ends = now_ms() + (int64_t)60 * 1000};
    return rate->count < per_minute && ++rate->count;
}

static bool is_served(UNUSED struct http_incoming *request)
{
    return access_public_origin();
}

/* Clients compare `resource` with the URL as it was typed. */
static const char *as_typed(const char *path)
{
    return slice_ends_with(slice_of(path), "/mcp/") ? "/mcp/" : "/mcp";
}

static void challenge(const char *path, struct buf *parameters)
{
    if (access_public_origin())
        buf_printf(parameters,
                   "resource_metadata=\"%s" RESOURCE_METADATA_PATH "%s\", scope=\"" SCOPE "\"",
                   access_public_origin(), as_typed(path));
}

static void describe_resource(struct http_incoming *request)
{
    const char *origin = access_public_origin();
    AUTO_JSON cJSON *metadata = JSON_OF(
        {"resource", json_format("%s%s", origin, as_typed(request->path))},
        {"resource_name", json_string("Berth")}, {"authorization_servers", STRINGS(origin)},
        {"scopes_supported", STRINGS(SCOPE)}, {"bearer_methods_supported", STRINGS("header")});

    route_reply_json(request, MHD_HTTP_OK, metadata);
}

static void describe_server(struct http_incoming *request)
{
    const char *origin = access_public_origin();
    AUTO_JSON cJSON *metadata =
        JSON_OF({"issuer", json_string(origin)},
                {"authorization_endpoint", json_format("%s" OAUTH_AUTHORIZE_PATH, origin)},
                {"token_endpoint", json_format("%s/oauth/token", origin)},
                {"registration_endpoint", json_format("%s/oauth/register", origin)},
                {"revocation_endpoint", json_format("%s/oauth/revoke", origin)},
                {"scopes_supported", STRINGS(SCOPE, "offline_access")},
                {"response_types_supported", STRINGS("code")},
                {"response_modes_supported", STRINGS("query")},
                {"grant_types_supported", STRINGS("authorization_code", "refresh_token")},
                {"code_challenge_methods_supported", STRINGS("S256")},
                {"token_endpoint_auth_methods_supported", STRINGS("none")},
                {"revocation_endpoint_auth_methods_supported", STRINGS("none")},
                {"client_id_metadata_document_supported", json_bool(true)},
                {"authorization_response_iss_parameter_supported", json_bool(true)});

    route_reply_json(request, MHD_HTTP_OK, metadata);
}

static void register_client(struct http_incoming *request)
{
    static struct oauth_rate rate;
    AUTO_JSON cJSON *client = NULL;
    AUTO_FREE char *id = NULL;
    struct error err;

    if (!oauth_rate_allows(&rate, REGISTRATIONS_PER_MINUTE)) {
        http_add_header(request, "Retry-After", "60");
        oauth_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "temporarily_unavailable",
                     "too many clients have registered; try again in a minute");
        return;
    }
    int r = oauth_client_read(buf_slice(&request->body), NULL, &client, &err)
                ?: oauth_client_make_id(client, &id, &err);
    if (r < 0) {
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST,
                     r == -EDESTADDRREQ ? "invalid_redirect_uri" : "invalid_client_metadata",
                     err.message);
        return;
    }
    JSON_SET(client, {"client_id", json_string(id)},
             {"client_id_issued_at", json_int(wall_ms() / 1000)},
             {"token_endpoint_auth_method", json_string("none")},
             {"grant_types", STRINGS("authorization_code", "refresh_token")},
             {"response_types", STRINGS("code")});
    route_reply_json(request, MHD_HTTP_CREATED, client);
}

#define FOR_CLIENTS ROUTE_ANY_HOST, OAUTH_FORM_MAX, .is_served = is_served

const struct feature oauth_feature = {
    .name = "oauth",
    .tools = TOOLS(&admin_sign_in_tool),
    .verbs = CLI_VERBS(&sign_in_verb),
    .routes =
        ROUTES({RESOURCE_METADATA_PATH, "GET", describe_resource, FOR_CLIENTS},
               {RESOURCE_METADATA_PATH "/", "GET", describe_resource, FOR_CLIENTS},
               {"/.well-known/oauth-authorization-server", "GET", describe_server, FOR_CLIENTS},
               {"/oauth/register", "POST", register_client, FOR_CLIENTS},
               {"/oauth/token", "POST", oauth_serve_token, FOR_CLIENTS},
               {"/oauth/revoke", "POST", oauth_serve_revoke, FOR_CLIENTS},
               {OAUTH_AUTHORIZE_PATH, "GET, POST", oauth_serve_authorize, ROUTE_PUBLIC,
                OAUTH_FORM_MAX, .is_served = is_served}),
    .challenge = challenge,
    .migrations = MIGRATIONS(
        "CREATE TABLE oauth_grants ("
        "  grant_id TEXT PRIMARY KEY REFERENCES grants ON DELETE CASCADE,"
        "  family TEXT NOT NULL UNIQUE, client_id TEXT NOT NULL, issuer TEXT NOT NULL,"
        "  expires_at INTEGER NOT NULL);"
        "CREATE TABLE oauth_refresh_tokens ("
        "  hash TEXT PRIMARY KEY, grant_id TEXT NOT NULL REFERENCES grants ON DELETE CASCADE,"
        "  spent_at INTEGER)"),
};
