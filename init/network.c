#include "init/network.h"
#include "lib/base/fs.h"
#include "lib/base/util.h"
#include "lib/linux/interface.h"
#include "lib/linux/netlink.h"
#include "lib/linux/resolver.h"
#include "lib/linux/routes.h"
#include "lib/protocol/fence.h"

#include <ifaddrs.h>
#include <linux/netlink.h>
#include <net/if.h>

#define LOOPBACK_INDEX 1
#define GROUP_TEXT_MAX 16

#define BLOCK(a, b) ((uint32_t)(a) << 24 | (uint32_t)(b) << 16)
#define BLOCK_BITS 16
#define ADDRESS_BITS 32

/* A VPN covers the whole Internet with routes as wide as 0.0.0.0/1. Those are ways out. */
#define LOCAL_PREFIX_MIN 8

static int bring_up_loopback(struct error *err)
{
    interface_add_up(LOOPBACK_INDEX);
    int r = netlink_send(NETLINK_ROUTE);
    return r < 0 ? error_sys(err, r, "cannot bring up loopback") : 0;
}

/* The first interface that is a network's, or 0. */
static unsigned find_uplink(void)
{
    struct ifaddrs *all;
    unsigned index = 0;

    if (getifaddrs(&all) < 0)
        return 0;
    for (const struct ifaddrs *each = all; each && !index; each = each->ifa_next)
        if (each->ifa_flags & IFF_BROADCAST)
            index = if_nametoindex(each->ifa_name);
    freeifaddrs(all);
    return index;
}

int network_bring_up(struct error *err)
{
    const char *address = getenv("BERTH_ADDRESS"), *gateway = getenv("BERTH_GATEWAY");
    const char *server = getenv("BERTH_DNS");
    AUTO_BUF struct buf text = {0};

    int r = bring_up_loopback(err);
    if (r < 0 || !address)
        return r;
    unsigned link = find_uplink();
    if (!link)
        return error_set(err, ENODEV, "BERTH_ADDRESS is set, but there is no network interface");
    if (!interface_add_address(link, address))
        return error_set(err, EINVAL, "BERTH_ADDRESS=%s should look like 10.0.2.15/24", address);
    interface_add_up(link);
    if ((r = netlink_send(NETLINK_ROUTE)) < 0)
        return error_sys(err, r, "cannot use BERTH_ADDRESS=%s", address);
    if (gateway && !interface_add_default_route(gateway))
        return error_set(err, EINVAL, "BERTH_GATEWAY=%s should look like 10.0.2.2", gateway);
    if (gateway && (r = netlink_send(NETLINK_ROUTE)) < 0)
        return error_sys(err, r, "cannot use BERTH_GATEWAY=%s", gateway);
    if (!server)
        return 0;
    buf_printf(&text, "nameserver %s\n", server);
    return fs_replace(RESOLVER_FILE, buf_slice(&text), 0644, err);
}

static bool inner_link_has_ipv6(void)
{
    AUTO_BUF struct buf text = BUF_LIMITED(GROUP_TEXT_MAX);
    int64_t group;

    return fs_read("/sys/class/net/" FENCE_INNER_LINK "/netdev_group", &text, IGNORE_ERROR) == 0 &&
           slice_to_int(slice_trim(buf_slice(&text)), FENCE_IPV6_GROUP, FENCE_IPV6_GROUP, &group) ==
               0;
}

int network_bring_up_inside(struct error *err)
{
    unsigned link = if_nametoindex(FENCE_INNER_LINK);

    int r = bring_up_loopback(err);
    if (r < 0 || !link)
        return r;
    interface_add_up(link);
    interface_add_address(link, FENCE_INSIDE FENCE_BITS);
    interface_add_default_route(FENCE_GATEWAY);
    if (inner_link_has_ipv6()) {
        fs_poke("/proc/sys/net/ipv6/conf/" FENCE_INNER_LINK "/disable_ipv6", "0", IGNORE_ERROR);
        interface_add_address(link, FENCE_INSIDE6 FENCE_BITS6);
        interface_add_default_route(FENCE_GATEWAY6);
    }
    r = netlink_send(NETLINK_ROUTE);
    return r < 0 ? error_sys(err, r, "cannot set up the network") : 0;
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

struct findings {
    unsigned mtu, taken;
};

static void survey_route(const struct route *route, void *context)
{
    struct findings *found = context;
    char name[IF_NAMESIZE] = "";

    /* These are left from an earlier dockerd, and must not make the next one move house. */
    if_indextoname(route->link, name);
    if (skip_prefix(name, "docker") || skip_prefix(name, "br-"))
        return;
    if (route->bits >= LOCAL_PREFIX_MIN)
        found->taken |= blocks_touched(route->destination, route->bits);
    found->taken |= blocks_touched(route->gateway, ADDRESS_BITS);

    /* On a network with no way out, the MTU is that of the network itself. */
    unsigned mtu = route->is_unicast && *name ? route->mtu ?: interface_mtu(name) : 0;
    if (mtu)
        found->mtu = MIN(found->mtu ?: mtu, mtu);
}

void network_survey(struct network_survey *survey)
{
    struct in_addr servers[RESOLVER_SERVERS_MAX];
    struct findings found = {0};

    *survey = (struct network_survey){0};
    if (routes_list(survey_route, &found) < 0)
        return;
    for (size_t i = resolver_servers(servers); i > 0; i--)
        found.taken |= blocks_touched(servers[i - 1], ADDRESS_BITS);

    size_t first_free = (size_t)__builtin_ctz(~found.taken);
    survey->mtu = found.mtu;
    if (first_free < ARRAY_SIZE(blocks))
        survey->free_block.s_addr = htonl(blocks[first_free]);
}
