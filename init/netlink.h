/* libnl's routing objects, under this project's rules of ownership. */
#pragma once

#include "lib/base/util.h"

#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>

DEFINE_AUTO(struct nl_sock *, nl_socket_free)
DEFINE_AUTO(struct nl_cache *, nl_cache_free)
DEFINE_AUTO(struct nl_addr *, nl_addr_put)
DEFINE_AUTO(struct rtnl_link *, rtnl_link_put)
DEFINE_AUTO(struct rtnl_addr *, rtnl_addr_put)
DEFINE_AUTO(struct rtnl_route *, rtnl_route_put)

/* NULL if the kernel cannot be reached. */
static inline struct nl_sock *netlink_connect(void)
{
    AUTO(nl_socket_free) struct nl_sock *socket = nl_socket_alloc();

    return socket && nl_connect(socket, NETLINK_ROUTE) == 0 ? TAKE_PTR(socket) : NULL;
}
