/* Ranges of IPv4 or IPv6 addresses, such as 10.0.0.0/8. One address is a range too. */
#pragma once

#include "lib/base/slice.h"

#include <netinet/in.h>

#define IP_RANGE_TEXT_SIZE (INET6_ADDRSTRLEN + sizeof("/128"))

struct ip_range {
    uint8_t family, len, bits; /* AF_INET or AF_INET6; an address's bytes; the prefix's bits */
    uint8_t first[sizeof(struct in6_addr)], mask[sizeof(struct in6_addr)];
};

/* ADDRESS or ADDRESS/BITS. What the address has beyond those bits is dropped. */
bool ip_range_parse(struct slice text, struct ip_range *range);

/* One address, from its bytes as a packet has them. */
struct ip_range ip_range_of_bytes(int family, const void *address);

/* An interface's address, or with `netmask` its subnet. False if it is not an IP address. */
bool ip_range_of(const struct sockaddr *address, const struct sockaddr *netmask,
                 struct ip_range *range);

bool ip_range_holds(const struct ip_range *outer, const struct ip_range *inner);

/* Whether `range` lies within one of a list with commas. */
bool ip_range_is_in(const struct ip_range *range, const char *list);

/* Returns `text`. */
const char *ip_range_format(const struct ip_range *range, char text[IP_RANGE_TEXT_SIZE]);
