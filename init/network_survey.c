#include "init/network.h"

#include "init/netlink.h"
#include "lib/linux/resolver.h"

#define BLOCK(a, b) ((uint32_t)(a) << 24 | (uint32_t)(b) << 16)
#define BLOCK_BITS 16
#define ADDRESS_BITS 32

/* A VPN covers the whole Internet with routes as wide as 0.0.0.0/1. Those are ways out. */
#define LOCAL_PREFIX_MIN 8

/*
 * In order of preference. The outer engine's other networks cannot be seen from here, but it hands
 * them out upwards from 172.17; and 172.31 is a cloud's default.
 */
static const uint32_t blocks[] = {
    BLOCK(172, 30), BLOCK(172, 29), BLOCK(172, 28), BLOCK(172, 27),  BLOCK(10, 213),
    BLOCK(10, 214), BLOCK(10, 215), BLOCK(172, 16), BLOCK(192, 168), BLOCK(198, 18),
};

/* Returns the blocks that a prefix touches, one bit each. */
static unsigned blocks_touched(struct in_addr address, unsigned prefix_len)
{
    uint32_t mask = UINT32_MAX << (ADDRESS_BITS - MIN(prefix_len, BLOCK_BITS));
    unsigned touched = 0;

    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
        if ((blocks[i] & mask) == (ntohl(address.s_addr) & mask))
            touched |= 1U << i;
    return touched;
}

static unsigned blocks_touched_by(struct nl_addr *prefix)
{
    struct in_addr address;

    if (!prefix || nl_addr_get_len(prefix) != sizeof(address) ||
        nl_addr_get_prefixlen(prefix) < LOCAL_PREFIX_MIN)
        return 0;
    memcpy(&address, nl_addr_get_binary_addr(prefix), sizeof(address));
    return blocks_touched(address, nl_addr_get_prefixlen(prefix));
}

/* These are left from an earlier dockerd, and must not make the next one move house. */
static bool is_docker_bridge(struct rtnl_link *link)
{
    const char *name = rtnl_link_get_name(link);

    return name && (skip_prefix(name, "docker") || skip_prefix(name, "br-"));
}

static void survey_route(struct rtnl_route *route, struct nl_cache *links, unsigned *mtu,
                         unsigned *taken)
{
    struct rtnl_nexthop *hop =
        rtnl_route_get_nnexthops(route) ? rtnl_route_nexthop_n(route, 0) : NULL;
    AUTO(rtnl_link_put)
    struct rtnl_link *link = hop ? rtnl_link_get(links, rtnl_route_nh_get_ifindex(hop)) : NULL;
    struct nl_addr *destination = rtnl_route_get_dst(route);
    uint32_t way_out_mtu;

    if (link && is_docker_bridge(link))
        return;
    *taken |= blocks_touched_by(destination);
    if (!link)
        return;
    *taken |= blocks_touched_by(rtnl_route_nh_get_gateway(hop));

    /* On a network with no way out, the MTU is that of the network itself. */
    if (rtnl_route_get_type(route) != RTN_UNICAST)
        return;
    if (rtnl_route_get_metric(route, RTAX_MTU, &way_out_mtu) < 0 || !way_out_mtu)
        way_out_mtu = rtnl_link_get_mtu(link);
    if (!*mtu || way_out_mtu < *mtu)
        *mtu = way_out_mtu;
}

void network_survey(struct network_survey *survey)
{
    AUTO(nl_socket_free) struct nl_sock *socket = netlink_connect();
    AUTO(nl_cache_free) struct nl_cache *links = NULL, *routes = NULL;
    struct in_addr servers[RESOLVER_SERVERS_MAX];
    unsigned taken = 0;

    *survey = (struct network_survey){0};
    if (!socket || rtnl_link_alloc_cache(socket, AF_UNSPEC, &links) < 0 ||
        rtnl_route_alloc_cache(socket, AF_INET, 0, &routes) < 0)
        return;
    for (struct nl_object *route = nl_cache_get_first(routes); route;
         route = nl_cache_get_next(route))
        survey_route((struct rtnl_route *)route, links, &survey->mtu, &taken);
    for (size_t i = resolver_servers(servers); i > 0; i--)
        taken |= blocks_touched(servers[i - 1], ADDRESS_BITS);

    size_t first_free = (size_t)__builtin_ctz(~taken);
    if (first_free < ARRAY_SIZE(blocks))
        survey->free_block.s_addr = htonl(blocks[first_free]);
}
