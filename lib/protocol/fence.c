#include "lib/protocol/fence.h"

static const char *const names[] = {
    [RULE_PORTS] = "",
    [RULE_OPEN] = FENCE_OPEN,
    [RULE_CLOSE] = FENCE_CLOSE,
    [RULE_NEIGHBOURS] = FENCE_NEIGHBOURS,
    [RULE_DIVERT] = FENCE_DIVERT,
    [RULE_ALLOWLIST] = FENCE_ALLOWLIST,
    [RULE_FILTER] = FENCE_FILTER,
    [RULE_NAME] = FENCE_NAME,
    [RULE_CARRY] = FENCE_CARRY,
    [RULE_HTTP_PROXY] = FENCE_HTTP_PROXY,
    [RULE_HTTPS_PROXY] = FENCE_HTTPS_PROXY,
    [RULE_NO_PROXY] = FENCE_NO_PROXY,
    [RULE_REPORT] = FENCE_REPORT,
};

bool fence_rule_parse(struct slice word, struct fence_rule *rule)
{
    struct slice ports = SLICE_NONE, low;
    int64_t first = 0, last = 0;

    slice_split(&word, '=', &ports);
    struct slice name = slice_head(ports, slice_span(ports, "abcdefghijklmnopqrstuvwxyz_"));
    ports = slice_skip(ports, name.len);
    slice_eat(&ports, ":");
    if ((ports.len || !name.len) &&
        (!slice_split(&ports, '-', &low) || slice_to_int(low, 1, UINT16_MAX, &first) < 0 ||
         slice_to_int(ports, first, UINT16_MAX, &last) < 0))
        return false;
    for (size_t kind = 0; kind < ARRAY_SIZE(names); kind++)
        if (slice_is(name, names[kind])) {
            *rule = (struct fence_rule){kind, (uint16_t)first, (uint16_t)last, word};
            return true;
        }
    return false;
}

bool fence_rules_have(char *const rules[], const char *word)
{
    while (*rules && !streq(*rules, "--") && !streq(*rules, word))
        rules++;
    return streq(*rules, word);
}
