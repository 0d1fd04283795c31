/* What the owner opens in the fence, and what the kernel and the name filter tell of refusals. */
#include "controller/backend/fence_target.h"
#include "controller/features/network/traffic.h"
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

void fuzz(struct slice input)
{
    struct refusal refusal;
    struct slice entry;

    check_report(input);
    check_target(input);
    for (struct slice rest = input; fence_target_next(&rest, &entry);)
        check_target(fuzz_copy(entry));
    if (refusal_from_answer(input, &refusal))
        check_refusal(&refusal);
    if (refusal_from_log(input, &refusal))
        check_refusal(&refusal);
}
