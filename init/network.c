#include "init/network.h"
#include "lib/base/fs.h"
#include "lib/base/util.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"

#include <linux/if.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>

#define BLOCK(a, b) ((uint32_t)(a) << 24 | (uint32_t)(b) << 16)
#define BLOCK_BITS 16
#define ADDRESS_BITS 32

/* A VPN covers the whole Internet with routes as wide as 0.0.0.0/1. Those are ways out. */
#define LOCAL_PREFIX_MIN 8

DEFINE_AUTO(struct nl_sock *, nl_socket_free)
DEFINE_AUTO(struct nl_cache *, nl_cache_free)
DEFINE_AUTO(struct nl_addr *, nl_addr_put)
DEFINE_AUTO(struct rtnl_link *, rtnl_link_put)
DEFINE_AUTO(struct rtnl_addr *, rtnl_addr_put)
DEFINE_AUTO(struct rtnl_route *, rtnl_route_put)

/* NULL if the kernel cannot be reached. */
static struct nl_sock *netlink_connect(void)
{
    AUTO(nl_socket_free) struct nl_sock *socket = nl_socket_alloc();

    return socket && nl_connect(socket, NETLINK_ROUTE) == 0 ? TAKE_PTR(socket) : NULL;
}

/* Functions that take no struct error return libnl's codes. */
static int set_up(struct nl_sock *socket, struct rtnl_link *link)
{
    AUTO(rtnl_link_put) struct rtnl_link *change = rtnl_link_alloc();

    if (!change)
        return -NLE_NOMEM;
    rtnl_link_set_flags(change, IFF_UP);
    return rtnl_link_change(socket, link, change, 0);
}

static int family_of(const char *address)
{
    return strchr(address, ':') ? AF_INET6 : AF_INET;
}

static int add_address(struct nl_sock *socket, struct rtnl_link *link, const char *text)
{
    AUTO(rtnl_addr_put) struct rtnl_addr *entry = rtnl_addr_alloc();
    AUTO(nl_addr_put) struct nl_addr *address = NULL;

    int r = entry ? nl_addr_parse(text, family_of(text), &address) : -NLE_NOMEM;
    if (r < 0 || (r = rtnl_addr_set_local(entry, address)) < 0)
        return r;
    rtnl_addr_set_flags(entry, IFA_F_NODAD);
    rtnl_addr_set_ifindex(entry, rtnl_link_get_ifindex(link));
    return rtnl_addr_add(socket, entry, NLM_F_REPLACE);
}

static int add_default_route(struct nl_sock *socket, const char *text)
{
    AUTO(rtnl_route_put) struct rtnl_route *route = rtnl_route_alloc();
    AUTO(nl_addr_put) struct nl_addr *anywhere = NULL, *gateway = NULL;
    int family = family_of(text);

    int r = route ? nl_addr_parse(family == AF_INET ? "0.0.0.0/0" : "::/0", family, &anywhere)
                  : -NLE_NOMEM;
    if (r < 0 || (r = nl_addr_parse(text, family, &gateway)) < 0 ||
        (r = rtnl_route_set_dst(route, anywhere)) < 0)
        return r;

    struct rtnl_nexthop *hop = rtnl_route_nh_alloc();
    if (!hop)
        return -NLE_NOMEM;
    rtnl_route_nh_set_gateway(hop, gateway);
    rtnl_route_add_nexthop(route, hop);
    return rtnl_route_add(socket, route, NLM_F_REPLACE);
}

static int configure_uplink(struct nl_sock *socket, struct rtnl_link *link, struct error *err)
{
    const char *address = getenv("BERTH_ADDRESS"), *gateway = getenv("BERTH_GATEWAY");
    const char *server = getenv("BERTH_DNS");
    AUTO_BUF struct buf text = {0};
    int r;

    if (!address)
        return 0;
    if (!link)
        return error_set(err, ENODEV, "BERTH_ADDRESS is set, but there is no network interface");
    if ((r = set_up(socket, link)) < 0 || (r = add_address(socket, link, address)) < 0)
        return error_set(err, EINVAL,
                         "cannot use BERTH_ADDRESS=%s, which should look like "
                         "10.0.2.15/24: %s",
                         address, nl_geterror(r));
    if (gateway && (r = add_default_route(socket, gateway)) < 0)
        return error_set(err, EINVAL, "cannot use BERTH_GATEWAY=%s: %s", gateway, nl_geterror(r));
    if (!server)
        return 0;
    buf_printf(&text, "nameserver %s\n", server);
    return fs_replace(RESOLVER_FILE, buf_slice(&text), 0644, err);
}

static int configure_inner_link(struct nl_sock *socket, struct rtnl_link *link, struct error *err)
{
    if (!link)
        return 0;
    int r = set_up(socket, link) ?: add_address(socket, link, FENCE_INSIDE FENCE_BITS);
    r = r ?: add_default_route(socket, FENCE_GATEWAY);
    if (r == 0 && rtnl_link_get_group(link) == FENCE_IPV6_GROUP) {
        fs_poke("/proc/sys/net/ipv6/conf/" FENCE_INNER_LINK "/disable_ipv6", "0", IGNORE_ERROR);
        r = add_address(socket, link, FENCE_INSIDE6 FENCE_BITS6)
                ?: add_default_route(socket, FENCE_GATEWAY6);
    }
    return r < 0 ? error_set(err, EIO, "cannot set up the network: %s", nl_geterror(r)) : 0;
}

static int bring_up(int (*configure)(struct nl_sock *, struct rtnl_link *, struct error *),
                    struct error *err)
{
    AUTO(nl_socket_free) struct nl_sock *socket = netlink_connect();
    AUTO(nl_cache_free) struct nl_cache *links = NULL;
    struct rtnl_link *uplink = NULL;

    int r = socket ? rtnl_link_alloc_cache(socket, AF_UNSPEC, &links) : -NLE_BAD_SOCK;
    if (r < 0)
        return error_set(err, EIO, "cannot list the network interfaces: %s", nl_geterror(r));
    for (struct nl_object *item = nl_cache_get_first(links); item; item = nl_cache_get_next(item)) {
        struct rtnl_link *link = (struct rtnl_link *)item;
        unsigned flags = rtnl_link_get_flags(link);

        if ((flags & IFF_LOOPBACK) && (r = set_up(socket, link)) < 0)
            return error_set(err, EIO, "cannot bring up loopback: %s", nl_geterror(r));
        if ((flags & IFF_BROADCAST) && !uplink)
            uplink = link;
    }
    return configure(socket, uplink, err);
}

int network_bring_up(struct error *err)
{
    return bring_up(configure_uplink, err);
}

int network_bring_up_inside(struct error *err)
{
    return bring_up(configure_inner_link, err);
}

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
