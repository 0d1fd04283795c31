#include "lib/dns/relay.h"

#include "lib/io/net.h"
#include "lib/linux/resolver.h"

#include <arpa/inet.h>

#define QUERIES_MAX 256
#define CONNECTIONS_MAX 32
#define QUERY_TIMEOUT_MS 5000
#define CONNECTION_TIMEOUT_MS 30000

static int datagrams = -1, connections = -1;
static dns_judge *judge;

struct query {
    struct sockaddr_in client;
    struct dns_packet packet;
};

static struct sockaddr_in dns_address(struct in_addr host, uint16_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = host};
}

/* Read for each query, so that a change to resolv.conf holds at once. */
static bool find_server(struct sockaddr_in *server)
{
    struct in_addr servers[RESOLVER_SERVERS_MAX];

    if (resolver_servers(servers) == 0)
        return false;
    *server = dns_address(servers[0], RESOLVER_PORT);
    return true;
}

bool dns_relay_is_needed(void)
{
    struct sockaddr_in server;

    return find_server(&server) &&
           ntohl(server.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static int ask_by_datagram(struct dns_packet *packet)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);
    struct sockaddr_in server;

    if (fd < 0 || !find_server(&server) ||
        connect(fd, (struct sockaddr *)&server, sizeof(server)) < 0 ||
        send(fd, packet->bytes, packet->len, 0) < 0 || fiber_wait_readable(fd) < 0)
        return -EIO;
    ssize_t len = recv(fd, packet->bytes, sizeof(packet->bytes), 0);
    packet->len = (size_t)MAX(len, 0);
    return len > 0 ? 0 : -EIO;
}

/* Each query has a socket of its own, so answers need no matching. A client retries on silence. */
static void relay_query(void *argument)
{
    AUTO_FREE struct query *query = argument;
    enum dns_action action = judge ? judge(&query->packet) : DNS_FORWARD;

    if (action == DNS_REPLY || (action == DNS_FORWARD && ask_by_datagram(&query->packet) == 0))
        sendto(datagrams, query->packet.bytes, query->packet.len, 0,
               (struct sockaddr *)&query->client, sizeof(query->client));
}

static void serve_datagrams(UNUSED void *argument)
{
    AUTO_GROUP struct fiber_group queries = {0};

    while (fiber_group_wait(&queries, QUERIES_MAX - 1) == 0 &&
           fiber_wait_readable(datagrams) == 0) {
        AUTO_FREE struct query *query = NEW(struct query);
        socklen_t size = sizeof(query->client);

        ssize_t len = recvfrom(datagrams, query->packet.bytes, sizeof(query->packet.bytes), 0,
                               (struct sockaddr *)&query->client, &size);
        if (len > 0) {
            query->packet.len = (size_t)len;
            fiber_start(&queries, relay_query, TAKE_PTR(query));
        }
    }
}

static struct stream *connect_to_server(void)
{
    struct net_address address = {.len = sizeof(struct sockaddr_in)};

    int fd = find_server((struct sockaddr_in *)&address.storage) ? net_connect(&address) : -ENOENT;
    return fd < 0 ? NULL : stream_from_socket(fd);
}

/* Over TCP, a message follows its length. */
static bool read_message(struct stream *stream, void *bytes, size_t room, size_t *len)
{
    uint16_t big_endian;

    if (stream_read_exact(stream, &big_endian, sizeof(big_endian)) <= 0)
        return false;
    *len = ntohs(big_endian);
    return *len <= room && stream_read_exact(stream, bytes, *len) > 0;
}

static bool write_message(struct stream *stream, const void *bytes, size_t len)
{
    uint16_t big_endian = htons((uint16_t)len);

    return stream_write(stream, SLICE(&big_endian, sizeof(big_endian))) == 0 &&
           stream_write(stream, SLICE(bytes, len)) == 0;
}

static bool forward_message(const struct dns_packet *query, struct stream *client)
{
    AUTO_STREAM struct stream *server = connect_to_server();
    AUTO_FREE char *answer = xmalloc(UINT16_MAX);
    size_t len;

    return server && write_message(server, query->bytes, query->len) &&
           read_message(server, answer, UINT16_MAX, &len) && write_message(client, answer, len);
}

bool dns_relay_answer(struct stream *client, dns_judge *given)
{
    struct dns_packet packet;

    if (!read_message(client, packet.bytes, sizeof(packet.bytes), &packet.len))
        return false;
    enum dns_action action = given(&packet);
    return action == DNS_REPLY ? write_message(client, packet.bytes, packet.len)
                               : action == DNS_FORWARD && forward_message(&packet, client);
}

static void relay_connection(struct stream *client, UNUSED void *context)
{
    SCOPED_TIMEOUT(CONNECTION_TIMEOUT_MS);
    AUTO_STREAM struct stream *server = judge ? NULL : connect_to_server();

    if (server)
        stream_splice(client, server);
    while (judge && dns_relay_answer(client, judge))
        continue;
}

static void serve_connections(UNUSED void *argument)
{
    net_serve(connections, CONNECTIONS_MAX, relay_connection, NULL);
}

static int bind_early(int type, struct sockaddr_in address)
{
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int on = 1;

    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (type == SOCK_STREAM && listen(fd, CONNECTIONS_MAX) < 0))
        return -errno;
    return TAKE_FD(fd);
}

int dns_relay_start(struct fiber_group *group, struct in_addr address, uint16_t port,
                    dns_judge *given, struct error *err)
{
    judge = given;
    datagrams = bind_early(SOCK_DGRAM, dns_address(address, port));
    connections = datagrams < 0 ? datagrams : bind_early(SOCK_STREAM, dns_address(address, port));
    if (connections < 0) {
        fd_close(&datagrams);
        return error_sys(err, connections, "cannot relay DNS on %s", inet_ntoa(address));
    }
    fiber_start(group, serve_datagrams, NULL);
    fiber_start(group, serve_connections, NULL);
    return 0;
}
