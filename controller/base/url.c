#include "controller/base/url.h"

#include "controller/base/address.h"
#include "controller/base/http_client.h"
#include "controller/base/mask.h"

#include <ctype.h>
#include <microhttpd.h>

DEFINE_AUTO(CURLU *, curl_url_cleanup)

static char *get_part(CURLU *handle, CURLUPart which)
{
    char *part = NULL;

    curl_url_get(handle, which, &part, CURLU_NO_DEFAULT_PORT);
    char *copy = xstrdup(part);
    curl_free(part);
    return copy;
}

/* Its path, query and password are not repeated, since they may be credentials. */
static int refuse(const char *text, struct error *err)
{
    AUTO_JSON cJSON *origin = mask_text(SLICE(text, url_origin_length(text)), SLICE_SHOWN_MAX);

    return error_set(err, EINVAL, "what begins \"%s\" is not an http or https URL",
                     origin->valuestring);
}

int url_parse(const char *text, struct url *url, struct error *err)
{
    AUTO(curl_url_cleanup) CURLU *handle = curl_url();

    bool parsed = text && curl_url_set(handle, CURLUPART_URL, text, 0) == CURLUE_OK;
    AUTO_FREE char *scheme = get_part(handle, CURLUPART_SCHEME);
    AUTO_FREE char *user = get_part(handle, CURLUPART_USER);
    AUTO_FREE char *host = get_part(handle, CURLUPART_HOST);
    AUTO_FREE char *port = get_part(handle, CURLUPART_PORT);
    if (!parsed || !host || (!streq(scheme, "http") && !streq(scheme, "https")))
        return refuse(text ?: "", err);
    if (user)
        return error_set(err, EINVAL, "a URL must not hold a user name or password; use a header");

    for (char *c = host; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    *url = (struct url){
        .host = xasprintf("%.*s", (int)strcspn(host + (*host == '['), "]"), host + (*host == '[')),
        .origin = xasprintf("%s://%s%s%s", scheme, host, port ? ":" : "", port ?: ""),
        .path = get_part(handle, CURLUPART_PATH) ?: xstrdup(""),
        .query = get_part(handle, CURLUPART_QUERY),
        .secure = streq(scheme, "https"),
    };
    url->loopback =
        streq(url->host, "localhost") || streq(address_kind_of_text(url->host), "loopback");
    url->in_the_clear = !url->secure && !url->loopback;
    if (slice_ends_with(slice_of(url->path), "/"))
        url->path[strlen(url->path) - 1] = '\0';
    return 0;
}

void url_free(struct url *url)
{
    free(url->host);
    free(url->origin);
    free(url->path);
    free(url->query);
    *url = (struct url){0};
}

size_t url_origin_length(const char *text)
{
    const char *scheme_end = strstr(text, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : text;

    return (size_t)(host - text) + strcspn(host, "/?#");
}

char *url_resolve(const char *base, struct slice reference)
{
    AUTO(curl_url_cleanup) CURLU *handle = curl_url();
    AUTO_FREE char *relative = slice_to_string(reference);

    if (!relative || curl_url_set(handle, CURLUPART_URL, base, 0) != CURLUE_OK ||
        curl_url_set(handle, CURLUPART_URL, relative, 0) != CURLUE_OK)
        return NULL;
    return get_part(handle, CURLUPART_URL);
}

void url_add_field(struct buf *form, const char *name, const char *value)
{
    if (!value)
        return;
    AUTO_FREE char *escaped = http_escape(value);
    buf_printf(form, "%s%s=%s", form->len ? "&" : "", name, escaped);
}

/* In place. False if it holds a NUL. */
static bool decode(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    size_t len = MHD_http_unescape(text);
    return len == strlen(text);
}

cJSON *url_fields(const char *query)
{
    AUTO_JSON cJSON *fields = cJSON_CreateObject();
    AUTO_FREE char *copy = xstrdup(query);

    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        char *name = strsep(&value, "=");

        if (!decode(name) || (value && !decode(value)) || json_get(fields, name))
            return NULL;
        if (*name)
            json_set_string(fields, name, value ?: "");
    }
    return TAKE_PTR(fields);
}
