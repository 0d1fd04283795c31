#include "controller/features/oauth/document.h"

#include "controller/audit/audit.h"
#include "controller/base/fetch.h"
#include "controller/features/oauth/client.h"
#include "controller/features/oauth/oauth.h"

#define DOCUMENT_MAX (16 * KIB)
#define FETCH_TIMEOUT_MS 7000 /* a stranger's request has ten seconds */
#define FETCHES_PER_MINUTE 30
#define CACHED_MAX 64
#define CACHE_DEFAULT_SECONDS 300
#define CACHE_MAX_SECONDS 3600

/* By URL, oldest first: {client, until}. */
static cJSON *cache;

int64_t oauth_document_lifetime_ms(struct slice cache_control)
{
    int64_t seconds = CACHE_DEFAULT_SECONDS;
    struct slice directive;

    while (slice_split(&cache_control, ',', &directive)) {
        directive = slice_trim(directive);
        if (slice_is_any_case(directive, "no-store") || slice_is_any_case(directive, "no-cache"))
            return 0;
        if (slice_eat(&directive, "max-age=") &&
            slice_to_int(directive, 0, INT64_MAX, &seconds) < 0)
            return 0;
    }
    return MIN(seconds, CACHE_MAX_SECONDS) * 1000;
}

static void remember(const char *url, const cJSON *client, int64_t lifetime_ms)
{
    cache = cache ?: cJSON_CreateObject();
    cJSON_DeleteItemFromObjectCaseSensitive(cache, url);
    if (cJSON_GetArraySize(cache) == CACHED_MAX)
        cJSON_DeleteItemFromArray(cache, 0);
    json_set(cache, url,
             JSON_OF({"client", cJSON_Duplicate(client, true)},
                     {"until", json_int(now_ms() + lifetime_ms)}));
}

static int download(const char *url, struct buf *body, int64_t *lifetime_ms, struct error *err)
{
    const struct fetch fetch = {"GET", url, "Accept: application/json\n", .https_only = true,
                                .unfollowed = true};
    AUTO_RESPONSE struct http_response response = {0};
    SCOPED_TIMEOUT(FETCH_TIMEOUT_MS);

    int r = fetch_open(&fetch, &response, err);
    if (r == -EPERM)
        return error_set(err, r, "its address is not a public one");
    if (r < 0)
        return r;
    if (response.status != MHD_HTTP_OK)
        return error_set(err, EPROTO, "its server answers with status %ld", response.status);
    *lifetime_ms = oauth_document_lifetime_ms(http_header(&response, "Cache-Control"));
    return http_read_body(&response, body, err);
}

int oauth_document_get(const char *url, cJSON **client, struct error *err)
{
    static struct oauth_rate rate;
    AUTO_BUF struct buf body = BUF_LIMITED(DOCUMENT_MAX);
    int64_t lifetime_ms = 0;

    if (now_ms() < json_get_int(json_get(cache, url), "until", 0)) {
        *client = cJSON_Duplicate(json_get(json_get(cache, url), "client"), true);
        return 0;
    }
    if (!oauth_rate_allows(&rate, FETCHES_PER_MINUTE))
        return error_set(err, EAGAIN,
                         "Too many clients have been looked up. Try again in a minute");

    /* Why it failed would tell a stranger which names exist on the owner's network. */
    int r = download(url, &body, &lifetime_ms, err);
    if (r < 0) {
        error_format(err, 0, "cannot fetch the client's document %s: %s", url, err->message);
        audit_record_stranger(err->message);
        return error_set(err, EIO,
                         "Berth cannot fetch the document that describes this client. `berth audit "
                         "--failed` says why");
    }
    if ((r = oauth_client_read(buf_slice(&body), url, client, err)) < 0)
        return error_wrap(err, r, "The document that describes this client cannot be used");
    remember(url, *client, lifetime_ms);
    return 0;
}
