#include "init/filter/rules.h"

static struct buf text;
static struct fence_rule *rules;
static size_t count;

#define FOR_EACH_RULE(rule)                                                                        \
    for (const struct fence_rule *(rule) = rules; (rule) && (rule) < rules + count; (rule)++)

bool rules_replace(struct buf *words)
{
    AUTO_FREE struct fence_rule *parsed = NULL;
    struct slice word;
    size_t len = 0;

    for (struct slice rest = buf_slice(words); slice_split(&rest, '\0', &word); len++) {
        parsed = xreallocarray(parsed, len + 1, sizeof(*parsed));
        if (!fence_rule_parse(word, &parsed[len]))
            return false;
    }
    free(rules);
    buf_free(&text);
    text = TAKE_VALUE(*words, (struct buf){0});
    rules = TAKE_PTR(parsed);
    count = len;
    return true;
}

bool rules_have(enum fence_rule_kind kind)
{
    FOR_EACH_RULE(rule)
    if (rule->kind == kind)
        return true;
    return false;
}

static bool has_port(const struct fence_rule *rule, uint16_t port)
{
    return rule->first_port <= port && port <= rule->last_port;
}

static bool list_holds(struct slice list, const struct ip_range *address)
{
    struct ip_range range;
    struct slice entry;

    while (slice_split(&list, ',', &entry))
        if (ip_range_parse(entry, &range) && ip_range_holds(&range, address))
            return true;
    return false;
}

static bool is_proxy(const struct fence_rule *rule)
{
    return rule->kind == RULE_HTTP_PROXY || rule->kind == RULE_HTTPS_PROXY;
}

/* Of a proxy's value: its host, credentials or addresses. */
static struct slice field_of(struct slice value, int index)
{
    struct slice field = SLICE_NONE;

    while (index-- >= 0)
        if (!slice_split(&value, ' ', &field))
            return SLICE_NONE;
    return field;
}

bool rules_know_name(const char *name)
{
    FOR_EACH_RULE(rule)
    if (rule->kind == RULE_NAME || rule->kind == RULE_CARRY
            ? dns_name_matches(rule->value, name)
            : is_proxy(rule) && slice_is(field_of(rule->value, 0), name))
        return true;
    return false;
}

static bool is_open(const struct ip_range *address, uint16_t port, bool to_filter)
{
    const struct fence_rule *decides = NULL;

    FOR_EACH_RULE(rule)
    {
        if (rule->kind == RULE_ALLOWLIST && !to_filter)
            break;
        if (rule->kind == RULE_PORTS && has_port(rule, port) && list_holds(rule->value, address))
            return true;
        if (!decides && (rule->kind == RULE_OPEN || rule->kind == RULE_CLOSE) &&
            list_holds(rule->value, address))
            decides = rule;
    }
    return decides && decides->kind == RULE_OPEN;
}

bool rules_open_to_filter(const struct ip_range *address, uint16_t port)
{
    return is_open(address, port, true);
}

/*
 * On the web's ports one address serves many names, and a server may take for HTTP what the filter
 * does not. So other bytes pass only on another port, and only one that the owner has named.
 */
enum access rules_access(const struct place *place)
{
    enum access access = ACCESS_NONE;
    struct ip_range address;

    if (place_address(place, &address))
        return is_open(&address, place->port, false) ? ACCESS_ANY : ACCESS_NONE;
    if (!rules_have(RULE_ALLOWLIST))
        return ACCESS_ANY;
    FOR_EACH_RULE(rule)
    {
        if (rule->kind != RULE_NAME || !dns_name_matches(rule->value, place->host))
            continue;
        if (has_port(rule, place->port) && !place_has_web_port(place))
            return ACCESS_ANY;
        if (has_port(rule, place->port) || !rule->first_port)
            access = ACCESS_WEB;
    }
    return access;
}

bool rules_carry(const struct place *place)
{
    FOR_EACH_RULE(rule)
    if (rule->kind == RULE_CARRY && has_port(rule, place->port) &&
        dns_name_matches(rule->value, place->host))
        return true;
    return false;
}

static bool copy_proxy(const struct fence_rule *rule, struct owner_proxy *proxy)
{
    owner_proxy_free(proxy);
    proxy->text = slice_to_string(rule->value);
    proxy->credentials = field_of(slice_of(proxy->text), 1);
    proxy->addresses = field_of(slice_of(proxy->text), 2);
    proxy->port = rule->first_port;
    return true;
}

bool rules_proxy_at(const struct place *place, struct owner_proxy *proxy)
{
    struct ip_range address;
    bool is_address = place_address(place, &address);

    FOR_EACH_RULE(rule)
    if (is_proxy(rule) && has_port(rule, place->port) &&
        (is_address ? list_holds(field_of(rule->value, 2), &address)
                    : slice_is(field_of(rule->value, 0), place->host)))
        return copy_proxy(rule, proxy);
    return false;
}

/* As most clients read NO_PROXY: an entry stands for a name and all below it. */
static bool is_exempt(struct slice list, const struct place *place)
{
    char suffix[DNS_NAME_SIZE + 1] = ".";
    struct slice entry;

    while (slice_split(&list, ',', &entry)) {
        entry = slice_trim(entry);
        if (slice_is(entry, "*") || slice_is_any_case(entry, place->host) ||
            slice_is_any_case(entry, PLACE_TEXT(place)))
            return true;
        entry = slice_skip(entry, slice_span(entry, "*."));
        size_t len = strlen(place->host);
        if (slice_copy(entry, suffix + 1, sizeof(suffix) - 1) && len > entry.len &&
            strcasecmp(place->host + len - entry.len - 1, suffix) == 0)
            return true;
    }
    return false;
}

bool rules_proxy_for(const struct place *place, enum fence_rule_kind kind,
                     struct owner_proxy *proxy)
{
    FOR_EACH_RULE(rule)
    if (rule->kind == RULE_NO_PROXY && is_exempt(rule->value, place))
        return false;
    FOR_EACH_RULE(rule)
    if (rule->kind == kind)
        return copy_proxy(rule, proxy);
    return false;
}
