#include "init/fence.h"

#include "init/network.h"
#include "lib/base/fs.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/control.h"
#include "lib/protocol/fence.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/un.h>

#define ENGINE_FILE_MAX MIB
#define REFUSAL_BYTES 96 /* an ICMPv6 error, up to the ports that it quotes */

static int refusals = -1;

int fence_refusals(void)
{
    return refusals;
}

/* False if init is told to stop first. Its signals are blocked. */
static bool await_readable(int fd)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    AUTO_CLOSE int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    struct pollfd both[] = {{fd, POLLIN, 0}, {signals, POLLIN, 0}};
    return poll(both, ARRAY_SIZE(both), -1) > 0 && !both[1].revents;
}

int fence_await(struct error *err)
{
    const struct sockaddr_un address = {AF_UNIX, FENCE_SOCKET};
    struct control_message message;

    if (!getenv(FENCE_AWAIT_VARIABLE))
        return 0;
    unsetenv(FENCE_AWAIT_VARIABLE);

    /* It stays open for later helpers, and so that nothing in here can take its name. */
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (bind(listener, &address, sizeof(address)) < 0 || listen(listener, 1) < 0)
        return error_errno(err, "cannot wait for the fence");
    while (await_readable(listener)) {
        AUTO_CLOSE int helper = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (helper >= 0 && await_readable(helper) &&
            control_receive(helper, &message, &refusals) == 0)
            return 0;
    }
    return error_set(err, ECANCELED, "stopped before Berth's controller had set the fence");
}

/* The kernel keeps for this socket only what has the outer half's hop limit, and is not DNS. */
static int watch_refusals(unsigned link, struct error *err)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PROTOCOL)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 3),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct iphdr, ttl)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FENCE_HOP_LIMIT << 8 | IPPROTO_TCP, 8, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FENCE_HOP_LIMIT << 8 | IPPROTO_ICMP, 7, 6),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 5),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ip6_hdr, ip6_nxt)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP << 8 | FENCE_HOP_LIMIT, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_ICMPV6 << 8 | FENCE_HOP_LIMIT, 0, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, sizeof(struct ip6_hdr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 1 /* destination unreachable */, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, REFUSAL_BYTES),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(program), program};
    const struct sockaddr_ll place = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = (int)link};
    AUTO_CLOSE int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&place, sizeof(place)) < 0)
        return error_errno(err, "results cannot say what the fence has refused");
    refusals = TAKE_FD(fd);
    return 0;
}

/* The engine gave the host name the container's address, which is now outside. */
static void mend_host(struct slice line, struct buf *out)
{
    size_t len = slice_span(line, "0123456789abcdef.:");
    char name[HOST_NAME_MAX + 1] = "";
    struct ip_range address;

    gethostname(name, sizeof(name));
    if (ip_range_parse(slice_head(line, len), &address) &&
        !ip_range_is_in(&address, "127.0.0.0/8,::1") &&
        slice_is(slice_trim(slice_skip(line, len)), name)) {
        buf_puts(out, address.family == AF_INET ? FENCE_INSIDE : FENCE_INSIDE6);
        line = slice_skip(line, len);
    }
    buf_append(out, line);
}

static void mend_resolver(struct slice line, struct buf *out)
{
    struct ip_range server;
    bool is_relayed = resolver_parse_line(line, &server) && ip_range_is_in(&server, "127.0.0.0/8");

    buf_append(out, is_relayed ? slice_of("nameserver " FENCE_GATEWAY) : line);
}

/* In place, since the file is a mount. */
static int mend_file(const char *path, void (*mend)(struct slice, struct buf *), struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENGINE_FILE_MAX), mended = {0};
    struct slice line;

    int r = fs_read(path, &text, err);
    if (r < 0)
        return r;
    for (struct slice rest = buf_slice(&text); slice_split(&rest, '\n', &line);) {
        mend(line, &mended);
        buf_putc(&mended, '\n');
    }
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    r = fd < 0 ? -errno : fd_write_all(fd, buf_slice(&mended));
    return r < 0 ? error_sys(err, r, "cannot write %s", path) : 0;
}

int fence_join(struct error *err)
{
    unsigned link = if_nametoindex(FENCE_INNER_LINK);

    /* As Docker has them. The range ends with the last group that the user namespace has. */
    int r = network_bring_up_inside(err);
    r = r ?: fs_poke("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", err);
    r = r ?: fs_poke("/proc/sys/net/ipv4/ping_group_range", "0 999999999", err);
    if (r < 0 || !link)
        return r;
    r = mend_file("/etc/hosts", mend_host, err) ?: mend_file(RESOLVER_FILE, mend_resolver, err);
    return r ?: watch_refusals(link, err);
}
