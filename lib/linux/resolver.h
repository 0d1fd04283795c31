/* The name servers that this machine uses. */
#pragma once

#include "lib/linux/ip_range.h"

#define RESOLVER_FILE "/etc/resolv.conf"
#define RESOLVER_PORT 53
#define RESOLVER_SERVERS_MAX 3

/* Whether a line of that file names a server. */
bool resolver_parse_line(struct slice line, struct ip_range *server);

/* These store the servers in order, and return how many. The second gives only those of IPv4. */
size_t resolver_read(const char *file, struct ip_range servers[RESOLVER_SERVERS_MAX]);
size_t resolver_servers(struct in_addr servers[RESOLVER_SERVERS_MAX]);
