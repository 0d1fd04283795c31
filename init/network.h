/* The workstation's own network. */
#pragma once

#include "lib/base/error.h"

#include <netinet/in.h>

/*
 * For a virtual machine: brings up loopback and, if BERTH_ADDRESS is set, the first other interface
 * with that address, BERTH_GATEWAY and BERTH_DNS.
 */
int network_bring_up(struct error *err);

/* Behind berth-outer: brings up loopback, and the link to the outer half if there is one. */
int network_bring_up_inside(struct error *err);

/* What nested networks must fit in with. Each field is 0 if it cannot be told. */
struct network_survey {
    unsigned mtu;              /* of the way out */
    struct in_addr free_block; /* a private /16 with no route, gateway or name server in it */
};

void network_survey(struct network_survey *survey);
