/* What the owner opens in the fence, its rules, and what is told of refusals. */
#include "controller/backend/fence_target.h"
#include "controller/features/network/traffic.h"
#include "init/filter/rules.h"
#include "lib/linux/refusal_packet.h"
#include "tests/fuzz/support/fuzz.h"

static void check_target(struct slice typed)
{
    char spelling[FENCE_TARGET_TEXT_SIZE], again[FENCE_TARGET_TEXT_SIZE];
    struct fence_target target, reread;
    struct error err = {""};

    if (fence_target_parse(typed, &target, &err) < 0) {
        ensure(skip_prefix(err.message, "cannot use"));
        return;
    }
    ensure(target.first_port <= target.last_port && !target.first_port == !target.last_port);
    fence_target_format(&target, spelling);
    ensure(fence_target_parse(fuzz_copy(slice_of(spelling)), &reread, &err) == 0);
    ensure(streq(fence_target_format(&reread, again), spelling));
    ensure(fence_target_covers(&target, &reread) && fence_target_covers(&reread, &target));
    ensure(!fuzz_has_any(slice_of(spelling), ", ="));
}

/* The owner is told to allow it, so it must be one address. */
static void check_refusal(const struct refusal *refusal)
{
    char text[IP_RANGE_TEXT_SIZE];
    struct ip_range reread;

    ensure(ip_range_parse(slice_of(ip_range_format(&refusal->address, text)), &reread));
    ensure(!strchr(text, '/') && ip_range_holds(&reread, &refusal->address));
}

/* Its hosts go to the owner's terminal, and its numbers are added up. */
static void check_report(struct slice report)
{
    AUTO_JSON cJSON *counts = traffic_parse(report);
    const cJSON *count;

    cJSON_ArrayForEach(count, counts) {
        const char *host = json_get_string(count, "host");

        ensure(host && !host[strspn(host, LOWER_CASE_AND_DIGITS "._-:()")]);
        ensure((uint64_t)json_get_int(count, "port", -1) <= UINT16_MAX);
        ensure((uint64_t)json_get_int(count, "count", 0) - 1 < UINT32_MAX);
    }
}

/* A rule's value is all after its first "=", and its ports are a range or none. */
static bool is_rule(struct slice word)
{
    struct slice value = word, head;
    struct fence_rule rule;

    if (!fence_rule_parse(word, &rule))
        return false;
    ensure(slice_split(&value, '=', &head) && slice_equal(rule.value, value));
    ensure(rule.first_port <= rule.last_port && !rule.first_port == !rule.last_port);
    ensure((rule.first_port != 0) == fuzz_has_any(head, "0123456789"));
    ensure(rule.kind != RULE_PORTS || rule.first_port);
    return true;
}

/* Returns whether they were taken. Each line is a rule. */
static bool replace_rules(const char *first, struct slice lines)
{
    AUTO_BUF struct buf words = {0};
    bool are_rules = true;
    struct slice word;

    buf_add_string(&words, slice_of(first));
    while (slice_split(&lines, '\n', &word))
        buf_add_string(&words, slice_of(fuzz_string(word)));
    for (struct slice rest = buf_slice(&words); slice_split(&rest, '\0', &word);)
        are_rules &= is_rule(fuzz_copy(word));
    ensure(rules_replace(&words) == are_rules);
    return are_rules;
}

/* Rules are taken all or none, and an allowlist never opens what was closed without it. */
static void check_rules(struct slice input)
{
    CLEANUP(owner_proxy_free) struct owner_proxy proxy = {0};
    struct ip_range address;
    struct place place;

    if (!place_parse(fuzz_take_field(&input), &place))
        return;
    ensure(replace_rules(FENCE_ALLOWLIST, SLICE_NONE));
    if (!replace_rules(FENCE_FILTER, input)) {
        ensure(!rules_have(RULE_FILTER) && rules_access(&place) == ACCESS_NONE);
        return;
    }
    enum access without = rules_access(&place);
    if (place_address(&place, &address))
        ensure(!without || rules_open_to_filter(&address, place.port));
    if (rules_proxy_at(&place, &proxy))
        ensure(proxy.port <= place.port);
    if (rules_proxy_for(&place, RULE_HTTPS_PROXY, &proxy))
        ensure(!fuzz_has_any(proxy.credentials, " ") && !fuzz_has_any(proxy.addresses, " "));

    ensure(replace_rules(FENCE_ALLOWLIST, input));
    enum access with = rules_access(&place);
    ensure(with <= without && (with != ACCESS_ANY || !place_has_web_port(&place)));
    ensure(rules_know_name(place.host) || (!with && !rules_carry(&place)));
}

void fuzz(struct slice input)
{
    struct refusal refusal;
    struct slice entry;

    check_report(input);
    check_rules(input);
    check_target(input);
    for (struct slice rest = input; fence_target_next(&rest, &entry);)
        check_target(fuzz_copy(entry));
    if (refusal_from_answer(input, &refusal))
        check_refusal(&refusal);
    if (refusal_from_log(input, &refusal))
        check_refusal(&refusal);
}
