#include "controller/features/secrets/handover.h"

#include <sys/socket.h>

#define LINE_BYTES_MAX (4 * MIB)

struct packet {
    char byte;
    struct iovec part;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(struct handover))];
    struct msghdr header;
};

static void packet_init(struct packet *packet)
{
    *packet = (struct packet){.part = {&packet->byte, 1},
                              .header = {.msg_iov = &packet->part,
                                         .msg_iovlen = 1,
                                         .msg_control = packet->rights,
                                         .msg_controllen = sizeof(packet->rights)}};
}

void handover_close(struct handover *fds)
{
    fd_close(&fds->control);
    fd_close(&fds->client);
    fd_close(&fds->server);
}

int handover_send(int socket, const struct handover *fds)
{
    struct packet packet;
    int r = 0;

    packet_init(&packet);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(*fds)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, sizeof(*fds));
    while (r == 0 && sendmsg(socket, &packet.header, MSG_NOSIGNAL) < 0)
        r = errno == EAGAIN ? fiber_wait_writable(socket) : errno == ECONNRESET ? -EPIPE : -errno;
    return r;
}

int handover_receive(int socket, struct handover *fds)
{
    struct packet packet;
    ssize_t n;

    packet_init(&packet);
    while ((n = recvmsg(socket, &packet.header, 0)) < 0) {
        int r = errno == EAGAIN ? fiber_wait_readable(socket) : -errno;
        if (r < 0)
            return r;
    }
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.header);
    if (n == 0 || !rights || rights->cmsg_len != CMSG_LEN(sizeof(*fds)))
        return -EPIPE;
    memcpy(fds, CMSG_DATA(rights), sizeof(*fds));
    return 0;
}

int handover_write(struct stream *control, const cJSON *message)
{
    AUTO_BUF struct buf line = {0};

    return json_print(&line, message) ?: stream_write_line(control, buf_slice(&line));
}

int handover_read(struct stream *control, cJSON **message)
{
    AUTO_BUF struct buf line = BUF_LIMITED(LINE_BYTES_MAX);

    int r = stream_read_line(control, &line);
    return r <= 0 ? r ?: -EPIPE : json_parse(buf_slice(&line), message, IGNORE_ERROR);
}
