#include "agent/system/dns_relay.h"

#include "lib/io/net.h"
#include "lib/linux/resolver.h"

#include <arpa/inet.h>

#define DNS_PORT 53
#define PACKET_MAX 4096
#define QUERIES_MAX 256
#define CONNECTIONS_MAX 32
#define QUERY_TIMEOUT_MS 5000
#define CONNECTION_TIMEOUT_MS 30000

/* A process has one relay. */
static int datagrams = -1, connections = -1;

struct query {
    struct sockaddr_in client;
    size_t len;
    char packet[PACKET_MAX];
};

static struct sockaddr_in dns_address(struct in_addr host)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = host};
}

/* Read for each query, so that a change to resolv.conf holds at once. */
static bool find_server(struct sockaddr_in *server)
{
    struct in_addr servers[RESOLVER_SERVERS_MAX];

    if (resolver_servers(servers) == 0)
        return false;
    *server = dns_address(servers[0]);
    return true;
}

bool dns_relay_is_needed(void)
{
    struct sockaddr_in server;

    return find_server(&server) &&
           ntohl(server.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* Each query has a socket of its own, so answers need no matching. The client retries on silence.
 */
static void relay_query(void *argument)
{
    AUTO_FREE struct query *query = argument;
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);
    struct sockaddr_in server;

    if (fd < 0 || !find_server(&server) ||
        connect(fd, (struct sockaddr *)&server, sizeof(server)) < 0 ||
        send(fd, query->packet, query->len, 0) < 0 || fiber_wait_readable(fd) < 0)
        return;
    ssize_t len = recv(fd, query->packet, sizeof(query->packet), 0);
    if (len > 0)
        sendto(datagrams, query->packet, (size_t)len, 0, (struct sockaddr *)&query->client,
               sizeof(query->client));
}

static void serve_datagrams(UNUSED void *argument)
{
    AUTO_GROUP struct fiber_group queries = {0};

    while (fiber_group_wait(&queries, QUERIES_MAX - 1) == 0 &&
           fiber_wait_readable(datagrams) == 0) {
        AUTO_FREE struct query *query = NEW(struct query);
        socklen_t size = sizeof(query->client);

        ssize_t len = recvfrom(datagrams, query->packet, sizeof(query->packet), 0,
                               (struct sockaddr *)&query->client, &size);
        if (len > 0) {
            query->len = (size_t)len;
            fiber_start(&queries, relay_query, TAKE_PTR(query));
        }
    }
}

static void relay_connection(struct stream *client, UNUSED void *context)
{
    struct net_address address = {.len = sizeof(struct sockaddr_in)};
    SCOPED_TIMEOUT(CONNECTION_TIMEOUT_MS);

    int fd = find_server((struct sockaddr_in *)&address.storage) ? net_connect(&address) : -ENOENT;
    if (fd < 0)
        return;
    AUTO_STREAM struct stream *server = stream_from_socket(fd);
    stream_splice(client, server);
}

static void serve_connections(UNUSED void *argument)
{
    net_serve(connections, CONNECTIONS_MAX, relay_connection, NULL);
}

static int bind_early(int type, struct in_addr host)
{
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = dns_address(host);
    int on = 1;

    if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        (type == SOCK_STREAM && listen(fd, CONNECTIONS_MAX) < 0))
        return -errno;
    return TAKE_FD(fd);
}

int dns_relay_start(struct fiber_group *group, struct in_addr address, struct error *err)
{
    datagrams = bind_early(SOCK_DGRAM, address);
    connections = datagrams < 0 ? datagrams : bind_early(SOCK_STREAM, address);
    if (connections < 0) {
        fd_close(&datagrams);
        return error_sys(err, connections, "cannot relay DNS on %s", inet_ntoa(address));
    }
    fiber_start(group, serve_datagrams, NULL);
    fiber_start(group, serve_connections, NULL);
    return 0;
}
