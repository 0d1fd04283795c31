/* The kernel's list of routes. */
#include "lib/linux/routes.h"
#include "tests/fuzz/support/fuzz.h"

#include <linux/rtnetlink.h>

static void count(const struct route *route, void *total)
{
    ensure(route->bits <= UINT8_MAX);
    ++*(size_t *)total;
}

/* No message gives two routes, and one that is cut off gives none. */
void fuzz(struct slice input)
{
    size_t all = 0, in_part = 0;

    routes_read(input, count, &all);
    routes_read(fuzz_copy(slice_head(input, input.len / 2)), count, &in_part);
    ensure(all <= input.len / NLMSG_SPACE(sizeof(struct rtmsg)));
    ensure(in_part <= all && in_part <= input.len / 2 / NLMSG_SPACE(sizeof(struct rtmsg)));
}
