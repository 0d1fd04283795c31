/* The IPv4 routes of this network namespace, in all of its tables. */
#pragma once

#include "lib/base/util.h"

#include <netinet/in.h>

/* What a route lacks is 0. Of several next hops, this has the first. */
struct route {
    struct in_addr destination, gateway;
    uint32_t bits, link, mtu;
    bool is_unicast;
};

int routes_list(void (*visit)(const struct route *route, void *context), void *context);
