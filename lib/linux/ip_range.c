#include "lib/linux/ip_range.h"

#include <arpa/inet.h>
#include <stdio.h>

static struct ip_range make(int family, const void *address, unsigned bits)
{
    struct ip_range range = {.family = (uint8_t)family};

    range.len = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    range.bits = (uint8_t)MIN(bits, range.len * 8U);
    for (unsigned i = 0; i < range.bits; i++)
        range.mask[i / 8] |= (uint8_t)(0x80 >> i % 8);
    for (unsigned i = 0; i < range.len; i++)
        range.first[i] = ((const uint8_t *)address)[i] & range.mask[i];
    return range;
}

bool ip_range_parse(struct slice text, struct ip_range *range)
{
    int family = slice_contains(text, ":") ? AF_INET6 : AF_INET;
    int64_t bits = family == AF_INET ? 32 : 128;
    bool has_bits = slice_contains(text, "/");
    char written[INET6_ADDRSTRLEN];
    struct in6_addr address;
    struct slice head;

    if (!slice_split(&text, '/', &head) || !slice_copy(head, written, sizeof(written)) ||
        inet_pton(family, written, &address) != 1 ||
        (has_bits && slice_to_int(text, 0, bits, &bits) < 0))
        return false;
    *range = make(family, &address, (unsigned)bits);
    return true;
}

struct ip_range ip_range_of_bytes(int family, const void *address)
{
    return make(family, address, UINT8_MAX);
}

static const uint8_t *bytes_of(const struct sockaddr *address)
{
    return (const uint8_t *)address + (address->sa_family == AF_INET
                                           ? offsetof(struct sockaddr_in, sin_addr)
                                           : offsetof(struct sockaddr_in6, sin6_addr));
}

bool ip_range_of(const struct sockaddr *address, const struct sockaddr *netmask,
                 struct ip_range *range)
{
    unsigned bits = 0;

    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    *range = ip_range_of_bytes(address->sa_family, bytes_of(address));
    for (unsigned i = 0; netmask && i < range->len; i++)
        bits += (unsigned)__builtin_popcount(bytes_of(netmask)[i]);
    if (netmask)
        *range = make(address->sa_family, bytes_of(address), bits);
    return true;
}

bool ip_range_holds(const struct ip_range *outer, const struct ip_range *inner)
{
    struct ip_range widened = make(inner->family, inner->first, outer->bits);

    return inner->family == outer->family && inner->bits >= outer->bits &&
           memcmp(widened.first, outer->first, outer->len) == 0;
}

bool ip_range_is_in(const struct ip_range *range, const char *list)
{
    struct ip_range listed;
    struct slice entry;

    for (struct slice rest = slice_of(list); slice_split(&rest, ',', &entry);)
        if (ip_range_parse(entry, &listed) && ip_range_holds(&listed, range))
            return true;
    return false;
}

const char *ip_range_format(const struct ip_range *range, char text[IP_RANGE_TEXT_SIZE])
{
    inet_ntop(range->family, range->first, text, INET6_ADDRSTRLEN);
    if (range->bits < range->len * 8)
        snprintf(text + strlen(text), sizeof("/128"), "/%u", range->bits);
    return text;
}
