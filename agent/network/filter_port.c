#include "agent/network/filter_port.h"

#include "lib/io/net.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

static int bind_to(int type, const char *host, uint16_t port)
{
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct net_address address;

    if (fd < 0 || net_ip_address(host, port, &address, IGNORE_ERROR) < 0 ||
        (type == SOCK_STREAM &&
         setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0) ||
        bind(fd, (const struct sockaddr *)&address.storage, address.len) < 0)
        return -errno;
    return TAKE_FD(fd);
}

/* Only a workstation behind berth-outer has that address. */
static bool is_filter_outside(void)
{
    AUTO_CLOSE int probe = bind_to(SOCK_DGRAM, FENCE_INSIDE, 0);

    return probe >= 0;
}

int filter_port_bind(int type)
{
    return bind_to(type, is_filter_outside() ? FENCE_INSIDE : "127.0.0.1", FILTER_AGENT_PORT);
}

int filter_port_connect(void)
{
    struct net_address address;

    return net_ip_address(is_filter_outside() ? FENCE_GATEWAY : "127.0.0.1", FILTER_PORT, &address,
                          IGNORE_ERROR)
               ?: net_connect(&address);
}
