/* The IPv4 routes of this network namespace, in all of its tables. */
#pragma once

#include "lib/base/slice.h"

#include <netinet/in.h>

/* What a route lacks is 0. Of several next hops, this has the first. */
struct route {
    struct in_addr destination, gateway;
    uint32_t bits, link, mtu;
    bool is_unicast;
};

typedef void route_visitor(const struct route *route, void *context);

int routes_list(route_visitor *visit, void *context);

/* Reads one of the kernel's answers, which is aligned. Returns 1 if more follow, or 0. */
int routes_read(struct slice answer, route_visitor *visit, void *context);
