#include "controller/backend/fence.h"

#include "controller/backend/fence_target.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/io/fiber.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

#include <curl/curl.h>
#include <netdb.h>

#define EVERYWHERE "0.0.0.0/0,::/0"
#define PROXY_USUAL_PORT 1080

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)

static void add_rule(cJSON *words, const char *kind, const char *list)
{
    AUTO_FREE char *word = xasprintf("%s=%s", kind, list ?: "");

    json_append_string(words, word);
}

/* `kind` may be empty. */
static void add_rule_for_ports(cJSON *words, const char *kind, const struct fence_target *target,
                               const char *value)
{
    AUTO_FREE char *ports =
        xasprintf("%s%s%u-%u", kind, *kind ? ":" : "", target->first_port, target->last_port);

    add_rule(words, target->first_port ? ports : *kind ? kind : FENCE_OPEN, value);
}

static const char *addresses_of(const struct fence_target *target, const struct fence_site *site,
                                char range[IP_RANGE_TEXT_SIZE])
{
    return target->kind == TARGET_HOST  ? site->host ?: ""
           : target->kind == TARGET_ALL ? EVERYWHERE
                                        : ip_range_format(&target->range, range);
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

static void add_addresses_of_name(const char *name, struct buf *list)
{
    struct lookup lookup = {.name = name};
    char text[IP_RANGE_TEXT_SIZE];
    struct ip_range address;

    if (fiber_offload_long(look_up, &lookup, IGNORE_ERROR) != 0)
        log_line("cannot look up the proxy %s; put its address in BERTH_ALLOW", name);
    for (const struct addrinfo *each = lookup.found; each; each = each->ai_next)
        if (ip_range_of(each->ai_addr, NULL, &address))
            buf_printf(list, "%s,", ip_range_format(&address, text));
    if (lookup.found)
        freeaddrinfo(lookup.found);
}

/* A proxy that is called "all" or "host" has a name like any other. */
static void add_addresses_of_proxy(const char *host, const struct fence_site *site,
                                   struct buf *list)
{
    char range[IP_RANGE_TEXT_SIZE];
    struct fence_target target;

    if (strpbrk(host, ".:") && !strchr(host, '*') &&
        fence_target_parse(slice_of(host), &target, IGNORE_ERROR) == 0 &&
        target.kind != TARGET_NAME)
        buf_puts(list, addresses_of(&target, site, range));
    else
        add_addresses_of_name(host, list);
}

/* HOST CREDENTIALS LIST */
static char *describe_proxy(CURLU *url, const char *host, const char *addresses)
{
    AUTO(curl_free) char *user = NULL, *password = NULL;
    AUTO_BUF struct buf credentials = {0};
    char name[DNS_NAME_SIZE];

    curl_url_get(url, CURLUPART_USER, &user, CURLU_URLDECODE);
    curl_url_get(url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
    AUTO_FREE char *both = xasprintf("%s:%s", user ?: "", password ?: "");
    if (user)
        base64_append(&credentials, slice_of(both));
    return xasprintf("%s %s %s", dns_name_parse(slice_of(host), name) ? name : "-",
                     buf_string(&credentials), addresses);
}

/* With no port, clients take their scheme's. The filter speaks only to proxies of plain HTTP. */
static void open_proxy(const cJSON *setting, const struct fence_site *site, bool has_filter,
                       cJSON *words)
{
    AUTO(curl_url_cleanup) CURLU *url = curl_url();
    AUTO(curl_free) char *scheme = NULL, *host = NULL, *port = NULL;
    AUTO_BUF struct buf addresses = {0};
    int64_t number = PROXY_USUAL_PORT;

    if (curl_url_set(url, CURLUPART_URL, json_as_string(setting),
                     CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME) ||
        curl_url_get(url, CURLUPART_HOST, &host, 0) ||
        curl_url_get(url, CURLUPART_SCHEME, &scheme, 0))
        return;
    curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    slice_to_int(slice_of(port), 1, UINT16_MAX, &number);
    const struct fence_target ports = {.first_port = (uint16_t)number,
                                       .last_port = (uint16_t)number};
    add_addresses_of_proxy(host, site, &addresses);
    add_rule_for_ports(words, "", &ports, buf_string(&addresses));
    if (!has_filter || !streq(scheme, "http") || streq(setting->string, "ftpProxy"))
        return;

    /* The filter takes the first of each kind, and allProxy comes last. */
    AUTO_FREE char *proxy = describe_proxy(url, host, buf_string(&addresses));
    add_rule_for_ports(words, FENCE_DIVERT, &ports, buf_string(&addresses));
    if (!streq(setting->string, "httpsProxy"))
        add_rule_for_ports(words, FENCE_HTTP_PROXY, &ports, proxy);
    if (!streq(setting->string, "httpProxy"))
        add_rule_for_ports(words, FENCE_HTTPS_PROXY, &ports, proxy);
}

/* A name opens no address, so it means something only to an allow-list. */
static int open_targets(const cJSON *targets, const struct fence_site *site, bool has_allowlist,
                        cJSON *words, struct error *err)
{
    char range[IP_RANGE_TEXT_SIZE];
    struct fence_target target;
    const cJSON *entry;

    cJSON_ArrayForEach(entry, targets) {
        int r = fence_target_parse(slice_of(json_as_string(entry)), &target, err);
        if (r < 0)
            return r;
        if (target.kind != TARGET_NAME && target.kind != TARGET_PACKAGES)
            add_rule_for_ports(words, "", &target, addresses_of(&target, site, range));
        if (has_allowlist && target.kind == TARGET_NAME)
            add_rule_for_ports(words, FENCE_NAME, &target, target.name);
        if (has_allowlist && target.kind == TARGET_ALL) {
            target.last_port = target.last_port ?: UINT16_MAX;
            target.first_port = target.first_port ?: 1;
            add_rule_for_ports(words, FENCE_NAME, &target, DNS_ANY_NAME);
        }
    }
    return 0;
}

static void add_filter(const cJSON *carried, const struct fence_site *site, cJSON *words)
{
    struct fence_target target = {.first_port = 1, .last_port = UINT16_MAX};
    const cJSON *entry;

    json_append_string(words, FENCE_FILTER);
    add_rule(words, FENCE_CLOSE, FILTER_STAND_INS);
    add_rule_for_ports(words, FENCE_DIVERT, &target, FILTER_STAND_INS);
    add_rule(words, FENCE_NO_PROXY, site->no_proxy);
    cJSON_ArrayForEach(entry, carried)
        if (fence_target_parse(slice_of(json_as_string(entry)), &target, IGNORE_ERROR) == 0 &&
            target.kind == TARGET_NAME)
            add_rule_for_ports(words, FENCE_CARRY, &target, target.name);
}

int fence_rules(const struct record *record, const struct fence_site *site, cJSON *words,
                struct error *err)
{
    AUTO_JSON cJSON *allowed = cJSON_CreateArray(), *carried = cJSON_CreateArray();
    const cJSON *entry;

    int r = FEATURES_ASK(allowed, record, allowed, err);
    if (r < 0 || (r = FEATURES_ASK(carried, record, carried, err)) < 0)
        return r;

    /* In a recreation, the runtime is ahead of the record. */
    bool has_allowlist = streq(site->network ?: network_names[record->network], FENCE_ALLOWLIST);
    bool has_filter = site->network && (has_allowlist || carried->child || site->signs_in);
    if (has_filter)
        add_filter(carried, site, words);
    r = open_targets(allowed, site, has_allowlist, words, err);
    if (has_allowlist)
        json_append_string(words, FENCE_ALLOWLIST);
    cJSON_ArrayForEach(entry, site->proxies)
        open_proxy(entry, site, has_filter, words);

    add_rule(words, FENCE_CLOSE, FENCE_LOCAL_RANGES);
    add_rule(words, FENCE_CLOSE, site->host);
    add_rule(words, FENCE_CLOSE, site->closed);
    json_append_string(words, FENCE_NEIGHBOURS);
    add_rule(words, FENCE_OPEN, EVERYWHERE);
    return r;
}

bool fence_needs_filter(const cJSON *words)
{
    return json_array_has(words, FENCE_FILTER);
}

int fence_refuse_allowlist(const struct record *record, struct error *err)
{
    if (record->network != NETWORK_ALLOWLIST)
        return 0;
    return error_set(err, ENOTSUP,
                     "an allow-list needs the fence, and %s%s it has none; choose network none or "
                     "bridge, or another profile",
                     record->profile == PROFILE_PRIVILEGED ? "with the profile privileged"
                     : record->runtime                     ? "under the runtime "
                                                           : "with BERTH_FENCE=false",
                     record->profile == PROFILE_PRIVILEGED ? "" : record->runtime ?: "");
}

int fence_do_without(const struct record *record, struct error *err)
{
    if (record->network == NETWORK_ALLOWLIST)
        return fence_refuse_allowlist(record, err);
    if (!settings.fence || record->network == NETWORK_NONE || record->profile == PROFILE_PRIVILEGED)
        return 0;
    return error_set(err, ENOTSUP,
                     "under the runtime %s, nothing could keep it from the host and the local "
                     "network; use network none, or the owner can accept that with "
                     "BERTH_FENCE=false",
                     record->runtime);
}
