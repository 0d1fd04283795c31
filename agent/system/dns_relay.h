/*
 * Lends the workstation's resolver to nested containers and builds.
 *
 * On a Docker network that resolver is 127.0.0.11, which in a nested container is the container
 * itself. dockerd would put public servers in its place, and they know no private name.
 */
#pragma once

#include "lib/io/fiber.h"

#include <netinet/in.h>

bool dns_relay_is_needed(void);

/* Serves UDP and TCP on `address`, which need not exist yet, until the group is cancelled. */
int dns_relay_start(struct fiber_group *group, struct in_addr address, struct error *err);
