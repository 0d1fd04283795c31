#include "init/network.h"
#include "init/netlink.h"
#include "lib/base/fs.h"
#include "lib/linux/resolver.h"

#include <linux/if.h>

/* Functions that take no struct error return libnl's codes. */
static int set_up(struct nl_sock *socket, struct rtnl_link *link)
{
    AUTO(rtnl_link_put) struct rtnl_link *change = rtnl_link_alloc();

    if (!change)
        return -NLE_NOMEM;
    rtnl_link_set_flags(change, IFF_UP);
    return rtnl_link_change(socket, link, change, 0);
}

static int add_address(struct nl_sock *socket, struct rtnl_link *link, const char *text)
{
    AUTO(rtnl_addr_put) struct rtnl_addr *entry = rtnl_addr_alloc();
    AUTO(nl_addr_put) struct nl_addr *address = NULL;

    int r = entry ? nl_addr_parse(text, AF_INET, &address) : -NLE_NOMEM;
    if (r < 0 || (r = rtnl_addr_set_local(entry, address)) < 0)
        return r;
    rtnl_addr_set_ifindex(entry, rtnl_link_get_ifindex(link));
    return rtnl_addr_add(socket, entry, NLM_F_REPLACE);
}

static int add_default_route(struct nl_sock *socket, const char *text)
{
    AUTO(rtnl_route_put) struct rtnl_route *route = rtnl_route_alloc();
    AUTO(nl_addr_put) struct nl_addr *anywhere = NULL, *gateway = NULL;

    int r = route ? nl_addr_parse("0.0.0.0/0", AF_INET, &anywhere) : -NLE_NOMEM;
    if (r < 0 || (r = nl_addr_parse(text, AF_INET, &gateway)) < 0 ||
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

int network_bring_up(struct error *err)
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
    return configure_uplink(socket, uplink, err);
}
