/* The name servers that this machine uses. */
#pragma once

#include "lib/base/util.h"

#include <netinet/in.h>

#define RESOLVER_FILE "/etc/resolv.conf"
#define RESOLVER_SERVERS_MAX 3

/* Stores the IPv4 ones, in order, and returns how many. */
size_t resolver_servers(struct in_addr servers[RESOLVER_SERVERS_MAX]);
