#include "lib/linux/netlink.h"

#include <linux/netlink.h>
#include <sys/socket.h>

/* What a socket may send at once, on a host with the kernel's defaults. */
#define REQUEST_MAX (400 * KIB)

static struct buf request = {.max = REQUEST_MAX};
static size_t message; /* where the last one begins */

static void append(struct slice bytes)
{
    buf_append(&request, bytes);
    if (buf_append(&request, SLICE("\0\0\0", -bytes.len % NLA_ALIGNTO)) == 0)
        memcpy(request.data + message, &(uint32_t){(uint32_t)(request.len - message)}, 4);
}

void netlink_begin(unsigned type, unsigned flags, struct slice header)
{
    struct nlmsghdr head = {.nlmsg_type = (uint16_t)type,
                            .nlmsg_flags = (uint16_t)(flags | NLM_F_REQUEST)};

    message = request.len;
    append(BYTES_OF(head));
    append(header);
}

size_t netlink_nest(unsigned type, struct slice header)
{
    struct nlattr head = {(uint16_t)(sizeof(head) + header.len), (uint16_t)type};
    size_t nest = request.len;

    append(BYTES_OF(head));
    append(header);
    return nest;
}

void netlink_put(unsigned type, struct slice value)
{
    netlink_nest(type, value);
}

void netlink_unnest(size_t nest)
{
    if (!request.overflowed)
        memcpy(request.data + nest, &(uint16_t){(uint16_t)(request.len - nest)}, 2);
}

int netlink_ask(int protocol)
{
    AUTO_BUF struct buf bytes = TAKE_VALUE(request, BUF_LIMITED(REQUEST_MAX));
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

    if (bytes.overflowed)
        return -E2BIG;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){REQUEST_MAX}, sizeof(int)) < 0 ||
        send(fd, bytes.data, bytes.len, 0) < 0)
        return -errno;
    return TAKE_FD(fd);
}

/* The kernel does the work within send, and answers only what has failed. */
int netlink_send_and_keep(int protocol)
{
    AUTO_CLOSE int fd = netlink_ask(protocol);
    struct {
        struct nlmsghdr head;
        struct nlmsgerr body;
    } answer;

    if (fd < 0)
        return fd;
    if (recv(fd, &answer, sizeof(answer), 0) < 0)
        return errno == EAGAIN ? TAKE_FD(fd) : -errno;
    return answer.head.nlmsg_type == NLMSG_ERROR ? error_code(answer.body.error) : TAKE_FD(fd);
}

int netlink_send(int protocol)
{
    AUTO_CLOSE int fd = netlink_send_and_keep(protocol);

    return MIN(fd, 0);
}
