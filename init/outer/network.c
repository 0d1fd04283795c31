#include "init/outer/network.h"

#include "init/outer/dns.h"
#include "init/outer/fence.h"
#include "init/outer/stage.h"
#include "lib/base/fs.h"
#include "lib/linux/interface.h"
#include "lib/linux/netlink.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

#define LINK "berth0"
#define RESOLVERS STAGE RESOLVER_FILE

struct uplink {
    uint32_t mtu; /* 0 if there is none */
    bool has_ipv6;
};

/* Each belongs to this network namespace alone. Refusals come at once, and can be told apart. */
static const struct {
    const char *path, *value;
    bool for_ipv6;
} kernel_settings[] = {
    {"/proc/sys/net/ipv4/ip_default_ttl", "255", false},
    {"/proc/sys/net/ipv4/icmp_ratemask", "0", false},
    {"/proc/sys/net/ipv4/ip_forward", "1", false},
    {"/proc/sys/net/ipv6/conf/" LINK "/hop_limit", "255", true},
    {"/proc/sys/net/ipv6/conf/" LINK "/accept_dad", "0", true},
    {"/proc/sys/net/ipv6/conf/" LINK "/disable_ipv6", "0", true},
    {"/proc/sys/net/ipv6/icmp/ratemask", "\n", true},
    {"/proc/sys/net/ipv6/conf/all/forwarding", "1", true},
};

static int find_uplink(struct uplink *uplink, struct error *err)
{
    struct ip_range address;
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return error_errno(err, "cannot list the container's addresses");
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if ((each->ifa_flags & IFF_LOOPBACK) || !ip_range_of(each->ifa_addr, NULL, &address) ||
            ip_range_is_in(&address, "fe80::/10"))
            continue;
        uplink->has_ipv6 |= address.family == AF_INET6;
        unsigned mtu = interface_mtu(each->ifa_name);
        if (mtu)
            uplink->mtu = MIN(uplink->mtu ?: UINT16_MAX, mtu);
    }
    freeifaddrs(all);
    return 0;
}

/* Returns the index of this end. Init sets up the other. */
static int make_link(pid_t inside, const struct uplink *uplink, struct error *err)
{
    const uint32_t group = uplink->has_ipv6 ? FENCE_IPV6_GROUP : 0;
    const struct ifinfomsg header = {0};

    netlink_begin(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, BYTES_OF(header));
    netlink_put(IFLA_IFNAME, NETLINK_TEXT(LINK));
    netlink_put(IFLA_MTU, BYTES_OF(uplink->mtu));
    size_t kind = netlink_nest(IFLA_LINKINFO, SLICE_NONE);
    netlink_put(IFLA_INFO_KIND, NETLINK_TEXT("veth"));
    size_t data = netlink_nest(IFLA_INFO_DATA, SLICE_NONE);
    size_t peer = netlink_nest(VETH_INFO_PEER, BYTES_OF(header));
    netlink_put(IFLA_IFNAME, NETLINK_TEXT(FENCE_INNER_LINK));
    netlink_put(IFLA_MTU, BYTES_OF(uplink->mtu));
    netlink_put(IFLA_GROUP, BYTES_OF(group));
    netlink_put(IFLA_NET_NS_PID, BYTES_OF(inside));
    netlink_unnest(peer);
    netlink_unnest(data);
    netlink_unnest(kind);

    int r = netlink_send(NETLINK_ROUTE);
    int index = r < 0 ? r : (int)if_nametoindex(LINK) ?: -errno;
    return index < 0 ? error_sys(err, index, "cannot make a veth pair") : index;
}

static int bring_up(unsigned link, bool has_ipv6, struct error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(kernel_settings); i++)
        if (has_ipv6 || !kernel_settings[i].for_ipv6)
            r = fs_poke(kernel_settings[i].path, kernel_settings[i].value, err);
    if (r < 0)
        return r;
    interface_add_up(link);
    interface_add_address(link, FENCE_GATEWAY FENCE_BITS);
    if (has_ipv6)
        interface_add_address(link, FENCE_GATEWAY6 FENCE_BITS6);
    r = netlink_send(NETLINK_ROUTE);
    return r < 0 ? error_sys(err, r, "cannot bring up the workstation's network") : 0;
}

int network_connect(pid_t inside, struct error *err)
{
    struct uplink uplink = {0};

    int r = find_uplink(&uplink, err);
    int link = r < 0 || !uplink.mtu ? r : make_link(inside, &uplink, err);
    if (link <= 0)
        return link;
    r = fence_build((unsigned)link, RESOLVERS, err);
    return r ?: bring_up((unsigned)link, uplink.has_ipv6, err) ?: dns_start_relay(RESOLVERS, err);
}
