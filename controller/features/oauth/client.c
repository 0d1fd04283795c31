#include "controller/features/oauth/client.h"

#include "controller/base/url.h"
#include "lib/base/digest.h"
#include "lib/base/utf8.h"

#define ID_PREFIX "berth-v1-"
#define SHOWN_NAME_MAX 64
#define REDIRECTS_MAX 16
#define URI_MAX 512
#define URI_CHARACTERS LETTERS_AND_DIGITS "-._~:/?[]@!$&()*+,;=%"

/* Its origin is as url_parse spells it, so it has no escape, capital letter or odd form of number.
 */
static bool parse_plain(const char *text, struct url *url)
{
    return strlen(text) <= URI_MAX && !text[strspn(text, URI_CHARACTERS)] &&
           url_parse(text, url, IGNORE_ERROR) == 0 &&
           slice_is(SLICE(text, url_origin_length(text)), url->origin) &&
           !url->host[strspn(url->host, LOWER_CASE_AND_DIGITS "-._:")];
}

static bool is_local(const struct url *url)
{
    return streq(url->host, "localhost") || streq(url->host, "127.0.0.1") ||
           streq(url->host, "::1");
}

bool oauth_redirect_is_safe(const char *uri)
{
    AUTO_URL struct url url = {0};

    return parse_plain(uri, &url) && (url.secure || is_local(&url));
}

bool oauth_is_document_url(const char *id)
{
    AUTO_URL struct url url = {0};

    return parse_plain(id, &url) && url.secure && *url.path && !strstr(id, "/./") &&
           !strstr(id, "/..");
}

static bool is_same_redirect(const char *registered, const char *wanted)
{
    AUTO_URL struct url ours = {0}, theirs = {0};

    if (!parse_plain(registered, &ours) || !parse_plain(wanted, &theirs))
        return false;
    bool any_port = !ours.secure && !theirs.secure && is_local(&ours);
    return (any_port ? streq(ours.host, theirs.host) : streq(ours.origin, theirs.origin)) &&
           streq(registered + strlen(ours.origin), wanted + strlen(theirs.origin));
}

const char *oauth_client_redirect(const cJSON *client, const char *wanted)
{
    const cJSON *uris = json_get(client, "redirect_uris"), *uri;

    if (!wanted)
        return cJSON_GetArraySize(uris) == 1 ? json_as_string(uris->child) : NULL;
    cJSON_ArrayForEach(uri, uris)
        if (is_same_redirect(uri->valuestring, wanted))
            return wanted;
    return NULL;
}

static cJSON *shown_name(const char *name)
{
    struct slice start = utf8_trim_end(slice_head(slice_of(name ?: ""), SHOWN_NAME_MAX));
    AUTO_FREE char *copy = slice_to_string(slice_trim(start));

    utf8_mask_controls(copy, strlen(copy), "");
    return json_string(*copy ? copy : "Unnamed client");
}

/* ChatGPT's prefers a signature, and lists "none" besides. */
static int check_document(const cJSON *document, const char *url, struct error *err)
{
    if (!streq(json_get_string(document, "client_id"), url))
        return error_set(err, EINVAL, "its client_id is not the document's own address");
    if (!json_get_string(document, "client_name"))
        return error_set(err, EINVAL, "it has no client_name");
    if (!streq(json_get_string(document, "token_endpoint_auth_method") ?: "none", "none") &&
        !json_array_has(json_get(document, "token_endpoint_auth_methods_supported"), "none"))
        return error_set(err, EINVAL, "it lacks the token_endpoint_auth_method none");
    return 0;
}

int oauth_client_read(struct slice text, const char *url, cJSON **client, struct error *err)
{
    AUTO_JSON cJSON *given = NULL, *kept = cJSON_CreateArray();
    const cJSON *uri;

    if (json_parse(text, &given, err) < 0 || !cJSON_IsObject(given))
        return error_set(err, EINVAL, "it is not a JSON object");
    if (url && check_document(given, url, err) < 0)
        return -EINVAL;

    const cJSON *uris = json_get(given, "redirect_uris");
    if (!cJSON_IsArray(uris) || cJSON_GetArraySize(uris) > REDIRECTS_MAX)
        return error_set(err, EDESTADDRREQ, "redirect_uris must list at most %d addresses",
                         REDIRECTS_MAX);
    cJSON_ArrayForEach(uri, uris)
        if (oauth_redirect_is_safe(json_as_string(uri) ?: ""))
            json_append_string(kept, json_as_string(uri));
    if (!kept->child)
        return error_set(
            err, EDESTADDRREQ,
            "a redirect must be https, or http on localhost, with no fragment and at most %d bytes",
            URI_MAX);
    *client = JSON_OF({"client_name", shown_name(json_get_string(given, "client_name"))},
                      {"redirect_uris", TAKE_PTR(kept)});
    return 0;
}

static void translate(struct buf *text, const char *from, const char *to)
{
    for (size_t i = 0; i < text->len; i++) {
        const char *found = strchr(from, text->data[i]);

        if (found)
            text->data[i] = to[found - from];
    }
}

int oauth_client_make_id(const cJSON *client, char **id, struct error *err)
{
    AUTO_BUF struct buf text = {0}, encoded = {0};

    json_print(&text, client);
    base64_append(&encoded, buf_slice(&text));
    translate(&encoded, "+/=", "-_.");
    if (strlen(ID_PREFIX) + encoded.len > OAUTH_CLIENT_ID_MAX)
        return error_set(err, EDESTADDRREQ, "the redirects are too long; register fewer");
    *id = xasprintf(ID_PREFIX "%s", buf_string(&encoded));
    return 0;
}

int oauth_client_from_id(const char *id, cJSON **client, struct error *err)
{
    AUTO_BUF struct buf encoded = {0}, text = {0};

    if (strlen(id) <= OAUTH_CLIENT_ID_MAX)
        buf_puts(&encoded, skip_prefix(id, ID_PREFIX) ?: "");
    translate(&encoded, "-_.", "+/=");
    if (base64_decode_append(&text, buf_slice(&encoded)) < 0 ||
        oauth_client_read(buf_slice(&text), NULL, client, err) < 0)
        return error_set(err, EINVAL,
                         "Berth does not know this client_id. Remove the connection in the client, "
                         "and add it again with no client ID or secret");
    return 0;
}
