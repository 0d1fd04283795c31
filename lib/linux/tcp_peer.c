#include "lib/linux/tcp_peer.h"

#include "lib/linux/netlink.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>

DEFINE_AUTO(struct if_nameindex *, if_freenameindex)

union end {
    struct sockaddr_in v4; /* its family and port are where IPv6 has them */
    struct sockaddr_in6 v6;
};

static void copy_address(uint32_t words[4], const union end *end)
{
    if (end->v4.sin_family == AF_INET)
        words[0] = end->v4.sin_addr.s_addr;
    else
        memcpy(words, &end->v6.sin6_addr, sizeof(end->v6.sin6_addr));
}

/* Returns as tcp_peer_user does. A socket that is bound to a link is found only on that link. */
static int look_up(const union end *from, const union end *to, unsigned link, uid_t *user)
{
    struct inet_diag_req_v2 wanted = {
        .sdiag_family = (uint8_t)from->v4.sin_family,
        .sdiag_protocol = IPPROTO_TCP,
        .id = {from->v4.sin_port, to->v4.sin_port, .idiag_if = link,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr head;
        union {
            struct inet_diag_msg socket;
            struct nlmsgerr failure;
        };
    } answer = {0};

    copy_address(wanted.id.idiag_src, from);
    copy_address(wanted.id.idiag_dst, to);
    netlink_begin(SOCK_DIAG_BY_FAMILY, 0, BYTES_OF(wanted));
    AUTO_CLOSE int fd = netlink_ask(NETLINK_SOCK_DIAG);
    if (fd < 0 || recv(fd, &answer, sizeof(answer), 0) < 0)
        return fd < 0 ? fd : -errno;
    if (answer.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return answer.failure.error == -ENOENT ? 0 : -EIO;

    /* Failing a connection, the kernel gives a listener. A closed socket passes for root's. */
    if (answer.socket.id.idiag_dport != to->v4.sin_port)
        return 0;
    *user = answer.socket.idiag_uid;
    return answer.socket.idiag_inode ? 1 : -ENOTCONN;
}

static int find(const union end *from, const union end *to, uid_t *user)
{
    AUTO(if_freenameindex) struct if_nameindex *links = if_nameindex();
    int r = links ? 0 : -EIO;

    for (const struct if_nameindex *link = links; r == 0 && link->if_index; link++)
        r = look_up(from, to, link->if_index, user);
    return r;
}

/* A kernel that lacks tcp_diag finds no socket at all, so our own end is asked for first. */
int tcp_peer_user(int fd, uid_t *user)
{
    union end own = {0}, peer = {0};

    if (getsockname(fd, &own.v6, &(socklen_t){sizeof(own)}) < 0 ||
        getpeername(fd, &peer.v6, &(socklen_t){sizeof(peer)}) < 0)
        return -errno;
    int r = find(&own, &peer, &(uid_t){0});
    return r > 0 ? find(&peer, &own, user) : r ?: -ENOTSUP;
}
