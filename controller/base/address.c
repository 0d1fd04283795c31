#include "controller/base/address.h"

#include "lib/io/fiber.h"

#include <arpa/inet.h>
#include <netdb.h>

#define IPV6_BYTES 16

/* The first range that matches decides. */
struct range {
    const char *prefix;
    unsigned bits;
    const char *kind;
    size_t ipv4_at; /* where its addresses carry an IPv4 one, which then decides */
};

static const struct range ipv4_ranges[] = {
    {"169.254.169.254", 32, .kind = "metadata"}, {"100.100.100.200", 32, .kind = "metadata"},
    {"168.63.129.16", 32, .kind = "metadata"},   {"127.0.0.0", 8, .kind = "loopback"},
    {"0.0.0.0", 8, .kind = "loopback"},          {"10.0.0.0", 8, .kind = "private"},
    {"172.16.0.0", 12, .kind = "private"},       {"192.168.0.0", 16, .kind = "private"},
    {"100.64.0.0", 10, .kind = "private"},       {"169.254.0.0", 16, .kind = "link-local"},
    {"192.0.0.0", 24, .kind = "reserved"},       {"198.18.0.0", 15, .kind = "reserved"},
    {"224.0.0.0", 3, .kind = "reserved"},        {"0.0.0.0", 0, .kind = NULL},
};

static const struct range ipv6_ranges[] = {
    {"::", 127, .kind = "loopback"},
    {"::ffff:0:0", 96, .ipv4_at = 12},
    {"64:ff9b::", 96, .ipv4_at = 12},
    {"2002::", 16, .ipv4_at = 2},
    {"fd00:ec2::254", 128, .kind = "metadata"},
    {"fc00::", 7, .kind = "private"},
    {"fe80::", 10, .kind = "link-local"},
    {"2001::", 32, .kind = "reserved"}, /* Teredo, which tunnels to any IPv4 address */
    {"2000::", 3, .kind = NULL},
    {"::", 0, .kind = "reserved"},
};

static const struct range *find_range(int family, const uint8_t *bytes)
{
    for (const struct range *range = family == AF_INET ? ipv4_ranges : ipv6_ranges;; range++) {
        uint8_t prefix[IPV6_BYTES] = {0};
        unsigned bit = 0;

        inet_pton(family, range->prefix, prefix);
        while (bit < range->bits && !((prefix[bit / 8] ^ bytes[bit / 8]) & 0x80 >> bit % 8))
            bit++;
        if (bit == range->bits)
            return range;
    }
}

const char *address_kind_of_text(const char *literal)
{
    int family = strchr(literal, ':') ? AF_INET6 : AF_INET;
    uint8_t bytes[IPV6_BYTES] = {0};

    if (inet_pton(family, literal, bytes) != 1)
        return "reserved";
    const struct range *range = find_range(family, bytes);
    return range->ipv4_at ? find_range(AF_INET, bytes + range->ipv4_at)->kind : range->kind;
}

const char *address_kind(const struct sockaddr *address, socklen_t len)
{
    char literal[NI_MAXHOST];

    if (getnameinfo(address, len, literal, sizeof(literal), NULL, 0, NI_NUMERICHOST) != 0)
        return "reserved";
    return address_kind_of_text(literal);
}

int address_refuse(const char *host, const char *kind, struct error *err)
{
    return error_set(err, EPERM,
                     "%s leads to a %s address; if that is meant, the owner must register the "
                     "server with --skip-ssrf-check",
                     host, kind);
}

struct lookup {
    const char *host, *kind;
};

static int look_up(void *argument, UNUSED struct error *err)
{
    struct lookup *lookup = argument;
    struct addrinfo *found;

    if (getaddrinfo(lookup->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        return -ENOENT;
    for (const struct addrinfo *each = found; each && !lookup->kind; each = each->ai_next)
        lookup->kind = address_kind(each->ai_addr, each->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

int address_check_host(const char *host, struct error *err)
{
    struct lookup lookup = {.host = host};

    int r = fiber_offload(look_up, &lookup, err);
    if (r < 0)
        return r == -ENOENT ? error_set(err, r, "the name %s does not resolve", host) : r;
    return lookup.kind ? address_refuse(host, lookup.kind, err) : 0;
}
