#include "controller/backend/fence.h"

#include "controller/backend/fence_target.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "lib/base/log.h"
#include "lib/io/fiber.h"
#include "lib/protocol/fence.h"

#include <curl/curl.h>
#include <netdb.h>

#define EVERYWHERE "0.0.0.0/0,::/0"

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)

static void add_rule(cJSON *words, const char *kind, const char *list)
{
    AUTO_FREE char *word = xasprintf("%s=%s", kind, list ?: "");

    json_append_string(words, word);
}

static void open_target(const struct fence_target *target, const struct fence_site *site,
                        cJSON *words)
{
    AUTO_FREE char *ports = xasprintf("%u-%u", target->first_port, target->last_port);
    char range[IP_RANGE_TEXT_SIZE];

    add_rule(words, target->first_port ? ports : FENCE_OPEN,
             target->kind == TARGET_HOST  ? site->host
             : target->kind == TARGET_ALL ? EVERYWHERE
                                          : ip_range_format(&target->range, range));
}

struct lookup {
    const char *name;
    struct addrinfo *found;
};

static int look_up(void *argument, UNUSED struct error *err)
{
    struct lookup *lookup = argument;

    return getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                       &lookup->found);
}

static void open_name(const char *name, struct fence_target *target, const struct fence_site *site,
                      cJSON *words)
{
    struct lookup lookup = {.name = name};

    if (fiber_offload_long(look_up, &lookup, IGNORE_ERROR) != 0)
        log_line("cannot look up the proxy %s; put its address in BERTH_ALLOW", name);
    for (const struct addrinfo *each = lookup.found; each; each = each->ai_next)
        if (ip_range_of(each->ai_addr, NULL, &target->range))
            open_target(target, site, words);
    if (lookup.found)
        freeaddrinfo(lookup.found);
}

/* With no port, clients take their scheme's, or 1080 if it has none. */
static void open_proxy(const char *address, const struct fence_site *site, cJSON *words)
{
    AUTO(curl_url_cleanup) CURLU *url = curl_url();
    AUTO(curl_free) char *host = NULL, *port = NULL;
    struct fence_target target = {0};
    int64_t number = 1080;

    if (curl_url_set(url, CURLUPART_URL, address, CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0))
        return;
    curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    slice_to_int(slice_of(port), 1, UINT16_MAX, &number);

    /* A proxy that is called "all" or "host" has a name like any other. */
    bool is_known = strpbrk(host, ".:") && !strchr(host, '*') &&
                    fence_target_parse(slice_of(host), &target, IGNORE_ERROR) == 0;
    target.first_port = target.last_port = (uint16_t)number;
    if (is_known)
        open_target(&target, site, words);
    else
        open_name(host, &target, site, words);
}

static bool is_repeated(const cJSON *array, const cJSON *text)
{
    for (const cJSON *earlier = array->child; earlier != text; earlier = earlier->next)
        if (streq(json_as_string(earlier), json_as_string(text)))
            return true;
    return false;
}

int fence_rules(const struct record *record, const struct fence_site *site, cJSON *words,
                struct error *err)
{
    AUTO_JSON cJSON *allowed = cJSON_CreateArray();
    struct fence_target target;
    const cJSON *entry;

    int r = FEATURES_ASK(allowed, record, allowed, err);
    cJSON_ArrayForEach(entry, allowed)
        if (r == 0 && (r = fence_target_parse(slice_of(json_as_string(entry)), &target, err)) == 0)
            open_target(&target, site, words);
    cJSON_ArrayForEach(entry, site->proxies)
        if (!is_repeated(site->proxies, entry))
            open_proxy(json_as_string(entry), site, words);

    add_rule(words, FENCE_CLOSE, FENCE_LOCAL_RANGES);
    add_rule(words, FENCE_CLOSE, site->host);
    add_rule(words, FENCE_CLOSE, site->closed);
    json_append_string(words, FENCE_NEIGHBOURS);
    add_rule(words, FENCE_OPEN, EVERYWHERE);
    return r;
}

int fence_do_without(const struct record *record, struct error *err)
{
    if (!settings.fence || record->network == NETWORK_NONE || record->profile == PROFILE_PRIVILEGED)
        return 0;
    return error_set(err, ENOTSUP,
                     "under the runtime %s, nothing could keep it from the host and the local "
                     "network; use network none, or the owner can accept that with "
                     "BERTH_FENCE=false",
                     record->runtime);
}
