/* Finds out who authorizes access to a server (RFC 9728), and how (RFC 8414, OpenID Connect). */
#include "controller/base/url.h"
#include "controller/features/gateway/process/oauth.h"

#define RESOURCE_METADATA "/.well-known/oauth-protected-resource"
#define OAUTH_METADATA "/.well-known/oauth-authorization-server"
#define OPENID_METADATA "/.well-known/openid-configuration"

int oauth_fetch(const cJSON *spec, struct fetch fetch, cJSON **reply, struct error *err)
{
    fetch.https_only = true;
    fetch.any_address = json_get_bool(spec, "skipSsrfCheck", false);
    return fetch_json(&fetch, reply, err);
}

char *oauth_challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = challenge; at && *(at += strspn(at, " \t,"));) {
        AUTO_BUF struct buf value = {0};
        size_t len = strcspn(at, " \t,=");
        bool wanted = slice_is_any_case(SLICE(at, len), name);

        at += len + strspn(at + len, " \t");
        if (*at != '=')
            continue; /* a scheme */
        at += 1 + strspn(at + 1, " \t");
        bool quoted = *at == '"';
        for (at += quoted; *at && !strchr(quoted ? "\"" : " \t,", *at); at++)
            buf_putc(&value, *(at += quoted && *at == '\\' && at[1]));
        at += quoted && *at;
        if (wanted)
            return value.len ? xstrdup(buf_string(&value)) : NULL;
    }
    return NULL;
}

/* Does nothing once there is a document. That one is not at this address is no failure. */
static int try_document(const cJSON *spec, const char *origin, const char *first,
                        const char *second, cJSON **document, struct error *err)
{
    AUTO_FREE char *address = xasprintf("%s%s%s", origin, first, second);
    AUTO_JSON cJSON *reply = NULL;

    int status =
        *document ? 0 : oauth_fetch(spec, (struct fetch){"GET", .url = address}, &reply, err);
    if (status == 200)
        *document = TAKE_PTR(reply);
    return MIN(status, 0);
}

/* Otherwise a server could have the owner fetch it a token that is meant for another. */
static int check_resource(const struct url *server, const cJSON *metadata, struct error *err)
{
    const char *claimed = json_get_string(metadata, "resource");
    AUTO_URL struct url resource = {0};

    if (url_parse(claimed, &resource, err) == 0 && streq(resource.origin, server->origin) &&
        skip_folder(server->path, resource.path))
        return 0;
    return error_set(err, EPERM, "the server's metadata is for another resource, %.*s",
                     SLICE_ARG(slice_of(claimed)));
}

static int find_resource(const cJSON *spec, const struct url *server, const char *challenge,
                         cJSON **metadata, struct error *err)
{
    AUTO_FREE char *named = oauth_challenge_parameter(challenge, "resource_metadata");

    int r = named ? try_document(spec, named, "", "", metadata, err) : 0;
    if (r == 0 && *server->path)
        r = try_document(spec, server->origin, RESOURCE_METADATA, server->path, metadata, err);
    if (r == 0)
        r = try_document(spec, server->origin, RESOURCE_METADATA, "", metadata, err);
    return r < 0 || !*metadata ? r : check_resource(server, *metadata, err);
}

static bool same_but_for_slash(const char *a, const char *b)
{
    size_t a_len = strlen(a) - slice_ends_with(slice_of(a), "/");
    size_t b_len = strlen(b) - slice_ends_with(slice_of(b), "/");

    return slice_equal(SLICE(a, a_len), SLICE(b, b_len));
}

static int find_provider(const cJSON *spec, const char *issuer, cJSON **metadata, struct error *err)
{
    AUTO_URL struct url url = {0};

    int r = url_parse(issuer, &url, err)
                ?: try_document(spec, url.origin, OAUTH_METADATA, url.path, metadata, err);
    if (r == 0)
        r = try_document(spec, url.origin, OPENID_METADATA, url.path, metadata, err);
    if (r == 0 && *url.path)
        r = try_document(spec, url.origin, url.path, OPENID_METADATA, metadata, err);
    if (r < 0)
        return r;
    if (!*metadata)
        return error_set(err, ENOENT,
                         "%s publishes no OAuth metadata; register the server with "
                         "--oauth-authorization-server, or with a --header",
                         issuer);
    const char *claimed = json_get_string(*metadata, "issuer") ?: "";
    if (!same_but_for_slash(claimed, issuer))
        return error_set(err, EPERM, "the metadata of %s is for another issuer, %.*s", issuer,
                         SLICE_ARG(slice_of(claimed)));
    return 0;
}

/* The owner may name the provider by its issuer, or by the address of its metadata. */
static int use_configured(const cJSON *spec, const char *address, cJSON **metadata,
                          struct error *err)
{
    if (!strstr(address, "/.well-known/"))
        return find_provider(spec, address, metadata, err);
    int r = try_document(spec, address, "", "", metadata, err);
    if (r == 0 && !json_get_string(*metadata, "issuer"))
        return error_set(err, ENOENT, "there is no OAuth metadata at %s", address);
    return r;
}

int oauth_discover(const cJSON *params, cJSON **resource, cJSON **provider, struct error *err)
{
    const cJSON *spec = json_get(params, "spec");
    const char *configured = json_get_string(spec, "authorizationServer");
    AUTO_URL struct url server = {0};

    int r =
        url_parse(json_get_string(params, "url"), &server, err)
            ?: find_resource(spec, &server, json_get_string(params, "challenge"), resource, err);
    if (r < 0 || configured)
        return r ?: use_configured(spec, configured, provider, err);

    /* A server from before there was such metadata is its own provider. */
    const cJSON *named = cJSON_GetArrayItem(json_get(*resource, "authorization_servers"), 0);
    return find_provider(spec, json_as_string(named) ?: server.origin, provider, err);
}
