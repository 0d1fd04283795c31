#include "init/filter/upstream.h"

#include "init/filter/proxy_status.h"
#include "lib/io/net.h"
#include "lib/protocol/name_filter.h"

#include <netinet/tcp.h>
#include <resolv.h>

#define ADDRESSES_MAX 8
#define ANSWER_MAX 4096
#define CONNECT_TIMEOUT_MS 10000
#define TUNNEL_TIMEOUT_MS 60000
#define KEEP_ALIVE_SECONDS 60

/* From here these are the filter itself, or a way past the fence's rules. */
#define NEVER                                                                                      \
    "0.0.0.0/8,127.0.0.0/8,::,::1,::ffff:0:0/96," FILTER_STAND_INS "," FENCE_GATEWAY FENCE_BITS    \
    "," FENCE_GATEWAY6 FENCE_BITS6

struct lookup {
    const char *name;
    int family;
    struct ip_range found[ADDRESSES_MAX];
    size_t count;
};

/* Runs on a thread. */
static int look_up(void *argument, UNUSED struct error *err)
{
    struct lookup *lookup = argument;
    const int type = lookup->family == AF_INET ? ns_t_a : ns_t_aaaa;
    struct __res_state resolver = {0};
    uint8_t answer[ANSWER_MAX];
    ns_msg message;
    ns_rr record;

    if (res_ninit(&resolver) < 0)
        return 0;
    int len = res_nquery(&resolver, lookup->name, ns_c_in, type, answer, sizeof(answer));
    res_nclose(&resolver);
    if (len < 0 || len > ANSWER_MAX || ns_initparse(answer, len, &message) < 0)
        return 0;
    for (int i = 0; lookup->count < ADDRESSES_MAX && ns_parserr(&message, ns_s_an, i, &record) == 0;
         i++)
        if (record.type == type && record.rdlength == (type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ))
            lookup->found[lookup->count++] = ip_range_of_bytes(lookup->family, record.rdata);
    return 0;
}

/* The client's own probes end here, so these keep the way open and find a dead peer. */
static int connect_to(const struct ip_range *address, uint16_t port, struct socket_end *server)
{
    const struct place place = place_of_address(address, port);
    struct net_address to;
    SCOPED_TIMEOUT(CONNECT_TIMEOUT_MS);

    int fd = net_ip_address(place.host, port, &to, IGNORE_ERROR) ?: net_connect(&to);
    if (fd < 0)
        return fd == -EACCES ? -EPERM : fd;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
    *server = socket_end_of(fd);
    return 0;
}

/* `r` is the outcome so far, at first -ENOENT. The first failure to connect says the most. */
static int try_address(const struct ip_range *address, uint16_t port, int r,
                       struct socket_end *server, struct place *closed)
{
    if (!ip_range_is_in(address, NEVER) && rules_open_to_filter(address, port)) {
        int next = connect_to(address, port, server);

        return next == 0 || r == -ENOENT || r == -EACCES ? next : r;
    }
    if (r == -ENOENT)
        *closed = place_of_address(address, port);
    return r == -ENOENT ? -EACCES : r;
}

static int try_name(const struct place *place, struct socket_end *server, struct place *closed)
{
    static const int families[] = {AF_INET, AF_INET6};
    int r = -ENOENT;

    for (size_t i = 0; r < 0 && i < ARRAY_SIZE(families) && fiber_status() == 0; i++) {
        struct lookup lookup = {.name = place->host, .family = families[i]};

        fiber_offload_long(look_up, &lookup, IGNORE_ERROR);
        for (size_t j = 0; r < 0 && j < lookup.count; j++)
            r = try_address(&lookup.found[j], place->port, r, server, closed);
    }
    return r;
}

int upstream_connect(const struct place *place, struct socket_end *server, struct place *closed,
                     struct error *err)
{
    struct ip_range address;

    int r = place_address(place, &address)
                ? try_address(&address, place->port, -ENOENT, server, closed)
                : try_name(place, server, closed);
    if (r == -ENOENT)
        return error_set(err, r, "The name server has no address for %s.", place->host);
    if (r == -EACCES) {
        error_format(err, 0, "%s has the address %s, which is closed.", place->host, closed->host);
        if (place_address(closed, &address) && ip_range_is_in(&address, NEVER))
            *closed = (struct place){0};
    } else if (r < 0) {
        error_format(err, 0, "%s is allowed, but cannot be reached: %s.", PLACE_TEXT(place),
                     strerror(-r));
    }
    return r;
}

int upstream_connect_to_proxy(const struct owner_proxy *proxy, struct socket_end *server,
                              struct error *err)
{
    struct slice rest = proxy->addresses, entry;
    struct ip_range address;
    int r = -ENOENT;

    while (r < 0 && slice_split(&rest, ',', &entry))
        if (ip_range_parse(entry, &address))
            r = connect_to(&address, proxy->port, server);
    return r < 0 ? error_set(err, r, "The owner's proxy cannot be reached: %s.", strerror(-r)) : 0;
}

void upstream_add_credentials(const struct owner_proxy *proxy, struct buf *head)
{
    if (proxy->credentials.len)
        buf_printf(head, "Proxy-Authorization: Basic %.*s\r\n", (int)proxy->credentials.len,
                   proxy->credentials.data);
}

int upstream_tunnel(const struct owner_proxy *proxy, const struct place *place,
                    struct socket_end *server, struct error *err)
{
    const char *to = PLACE_TEXT(place);
    AUTO_BUF struct buf head = {0};
    SCOPED_TIMEOUT(TUNNEL_TIMEOUT_MS);

    int r = upstream_connect_to_proxy(proxy, server, err);
    if (r < 0)
        return r;
    buf_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", to, to);
    upstream_add_credentials(proxy, &head);
    buf_puts(&head, "\r\n");
    int status =
        stream_write(server->stream, buf_slice(&head)) ?: proxy_status_read(server->stream);
    if (status / 100 == 2)
        return 0;
    stream_close(TAKE_PTR(server->stream));
    if (status < 0)
        return error_set(err, EPROTO, "The owner's proxy did not answer for %s.", to);
    return error_set(err, EPERM, "The owner's proxy answered %d for %s.", status, to);
}
