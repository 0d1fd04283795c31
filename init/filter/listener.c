#include "init/filter/listener.h"

#include "init/filter/client_hello.h"
#include "init/filter/plain_http.h"
#include "init/filter/stand_ins.h"
#include "init/filter/tally.h"
#include "init/filter/upstream.h"
#include "lib/io/net.h"
#include "lib/protocol/name_filter.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#define CONNECTIONS_MAX 1024
#define ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, whose header clashes with the C library's */

/* Browsers connect ahead of need. On other ports, silence means that the server is to speak. */
#define WEB_SILENCE_MS (120 * 1000)
#define OTHER_SILENCE_MS 5000
#define OPENING_TIMEOUT_MS (60 * 1000)
#define LINGER_MS 1000

/* The agent may be restarting, or not have been asked to listen yet. */
#define AGENT_TIMEOUT_MS 5000
#define AGENT_RETRY_MS 20

/* Below FENCE_HOP_LIMIT, by which the agent knows the fence's refusals. */
#define HOP_LIMIT 64

static LIST_HEAD(, connection) connections;
static struct waitq changed;
static struct sockaddr_in agent;
static int listener = -1;

static int connect_to_agent(void)
{
    struct net_address address = {.len = sizeof(agent)};
    SCOPED_TIMEOUT(AGENT_TIMEOUT_MS);
    int fd;

    memcpy(&address.storage, &agent, sizeof(agent));
    while ((fd = net_connect(&address)) == -ECONNREFUSED && fiber_sleep(AGENT_RETRY_MS) == 0)
        continue;
    if (fd >= 0)
        setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){HOP_LIMIT}, sizeof(int));
    return fd;
}

static int carry(struct connection *connection, const struct client_hello *hello, struct error *err)
{
    connection->place = connection->named;
    const char *to = PLACE_TEXT(&connection->place);

    if (hello->lacks_http1)
        return error_set(err, EPROTONOSUPPORT,
                         "%s has a secret, so only HTTP/1.1 passes to it, and not gRPC or a client "
                         "that insists on HTTP/2. Use the client's HTTP/1.1 or REST transport.",
                         to);
    int fd = connect_to_agent();
    if (fd < 0)
        return error_set(err, EIO,
                         "%s has a secret, so it is reached only while the Berth "
                         "controller is connected.",
                         to);
    connection->server = socket_end_of(fd);
    connection->is_carried = true;
    tally_count(OUTCOME_REACHED, &connection->place);
    return stream_write_line(connection->server.stream, slice_of(to));
}

static int pass_tls(struct connection *connection, struct error *err)
{
    struct place place = {.port = connection->place.port};
    struct client_hello hello = {0};
    AUTO_BUF struct buf records = {0};
    int r;

    {
        SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);
        r = client_hello_read(connection->client.stream, &records, &hello);
    }
    slice_copy(slice_of(hello.name), place.host, sizeof(place.host));
    connection->is_tls = *place.host;
    r = r
            ?: connection_judge(connection, *place.host ? &place : &connection->place,
                                *place.host ? ACCESS_WEB : ACCESS_ANY, err);
    if (r < 0)
        return r;
    r = !connection->server.stream && !connection->is_direct && rules_carry(&place)
            ? carry(connection, &hello, err)
            : connection_dial(connection, err);
    return r ?: connection_pass_all(connection, buf_slice(&records));
}

static int read_first_request(struct connection *connection, struct plain_request *request)
{
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    connection->expects_status = !connection->has_replies;
    int r = plain_request_read(connection->client.stream, request);
    return r > 0 ? 0 : r ?: -EPIPE;
}

/* Leaves *first empty if the client ends, or is silent for so long that it must be waiting. */
static int await_first_bytes(const struct connection *connection, struct slice *first)
{
    bool is_web = place_has_web_port(&connection->place);
    SCOPED_TIMEOUT(connection->has_replies ? -1 : is_web ? WEB_SILENCE_MS : OTHER_SILENCE_MS);

    *first = SLICE_NONE;
    int r = stream_peek(connection->client.stream, first);
    return r == -ETIMEDOUT && !is_web ? 0 : r;
}

static int pass_by_protocol(struct connection *connection, struct error *err)
{
    AUTO_REQUEST struct plain_request request = {0};
    struct slice first;

    int r = await_first_bytes(connection, &first);
    if (r < 0 || (connection->client.stream->ended && !connection->has_replies))
        return r;
    if (first.len && client_hello_begins(first))
        return pass_tls(connection, err);
    if (rules_have(RULE_ALLOWLIST) &&
        plain_request_begins(first, rules_access(&connection->place) != ACCESS_ANY))
        return read_first_request(connection, &request)
                   ?: plain_http_pass(connection, &request, false, err);
    r = connection_judge(connection, &connection->place, ACCESS_ANY, err);
    return r ?: connection_dial(connection, err) ?: connection_pass_all(connection, SLICE_NONE);
}

static int confirm_tunnel(struct connection *connection)
{
    connection->expects_status = false;
    return stream_write(connection->client.stream,
                        slice_of("HTTP/1.1 200 Connection established\r\n\r\n"));
}

/* Any protocol may pass there, so the server may be the first to speak. */
static int pass_to_open_port(struct connection *connection, bool is_tunnel, struct error *err)
{
    int r = connection_judge(connection, &connection->place, ACCESS_ANY, err);

    r = r ?: connection_dial(connection, err) ?: is_tunnel ? confirm_tunnel(connection) : 0;
    if (r < 0 || !rules_have(RULE_ALLOWLIST))
        return r ?: connection_pass_all(connection, SLICE_NONE);
    connection_start_replies(connection);
    return pass_by_protocol(connection, err);
}

/* The client's first bytes choose the host, but a tunnel is confirmed only once it stands. */
static int pass_to_place(struct connection *connection, bool is_tunnel, struct error *err)
{
    const struct place *place = &connection->place;
    int r = 0;

    connection->named = *place;
    if (rules_carry(place) && !connection->is_direct)
        return (is_tunnel ? confirm_tunnel(connection) : 0) ?: pass_by_protocol(connection, err);
    if (rules_access(place) == ACCESS_ANY)
        return pass_to_open_port(connection, is_tunnel, err);

    /* The controller's own half of a carried connection needs no name in the list. */
    if (!rules_carry(place))
        r = connection_judge(connection, place, ACCESS_WEB, err);
    if (r == 0 && is_tunnel)
        r = connection_dial(connection, err) ?: confirm_tunnel(connection);
    return r ?: pass_by_protocol(connection, err);
}

/* With no allow-list, and no password to add, what is not carried goes to the proxy as it came. */
static int pass_for_proxy(struct connection *connection, struct error *err)
{
    bool is_judged = connection_chooses_proxy(connection) || connection->proxy.credentials.len;
    AUTO_REQUEST struct plain_request request = {0};
    struct slice first;

    int r = stream_peek(connection->client.stream, &first);
    if (r < 0 || !first.len)
        return r;
    if (is_judged || slice_starts_with(first, "CONNECT "))
        r = read_first_request(connection, &request);
    if (r == 0 && request.is_connect && (is_judged || rules_carry(&request.place))) {
        connection->place = request.place;
        return pass_to_place(connection, true, err);
    }
    if (is_judged)
        return r
                   ?: connection->is_direct ? -EBADMSG
                                            : plain_http_pass(connection, &request, true, err);
    if (r < 0 && r != -EBADMSG)
        return r;
    return upstream_connect_to_proxy(&connection->proxy, &connection->server, err)
               ?: connection_pass_all(connection, buf_slice(&request.head));
}

static int pass(struct connection *connection, struct error *err)
{
    struct sockaddr_in original = {0}, peer = {0};
    struct place *place = &connection->place;
    int fd = connection->client.fd;

    getsockopt(fd, IPPROTO_IP, ORIGINAL_DESTINATION, &original, &(socklen_t){sizeof(original)});
    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
    if (peer.sin_addr.s_addr != agent.sin_addr.s_addr &&
        ntohl(agent.sin_addr.s_addr) != INADDR_LOOPBACK)
        return -ECONNREFUSED;

    struct ip_range address = ip_range_of_bytes(AF_INET, &original.sin_addr);
    const char *name = stand_ins_name(&address);
    *place = place_of_address(&address, ntohs(original.sin_port));
    if (name)
        slice_copy(slice_of(name), place->host, sizeof(place->host));
    connection->named = *place;
    connection->is_direct =
        !original.sin_port || ip_range_is_in(&address, FENCE_GATEWAY ",127.0.0.1");
    if (connection->is_direct || rules_proxy_at(place, &connection->proxy))
        return pass_for_proxy(connection, err);
    if (!name)
        return error_set(err, EACCES, "%s stands in for no name; look the name up again.",
                         place->host);
    return pass_to_place(connection, false, err);
}

/* The sentence is the reason phrase too, which is where the agent reads it. */
static void answer_failure(const struct connection *connection, int r, const char *note)
{
    AUTO_FREE char *words =
        *note ? xstrdup(note)
              : xasprintf("Berth refused %s: it is not on the allow-list.", connection->to_allow);
    AUTO_FREE char *response =
        xasprintf("HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s\n",
                  r == -EACCES ? 403 : 502, words, strlen(words) + 1, words);
    SCOPED_TIMEOUT(LINGER_MS);

    stream_write(connection->client.stream, slice_of(response));
    stream_finish(connection->client.stream);
    stream_discard(connection->client.stream); /* or closing would reset it, and lose the answer */
}

/* Returns whether the client has been told, and so needs no reset. */
static bool report_failure(struct connection *connection, int r, struct error *err)
{
    if (r == -EBADMSG)
        r = error_set(err, EACCES,
                      "Berth refused bytes for %s that do not plainly name their host.",
                      PLACE_TEXT(&connection->named));
    if (fiber_status() < 0 || (r != -EACCES && !*err->message))
        return false;
    tally_count(r == -EACCES ? OUTCOME_REFUSED : OUTCOME_FAILED, &connection->named);
    tally_tell_agent(connection->to_allow, err->message);
    if (connection->expects_status)
        answer_failure(connection, r, err->message);
    return connection->expects_status;
}

/* A server may answer, and close, before it has taken all of a request. */
static int await_replies(struct connection *connection, int r)
{
    SCOPED_TIMEOUT(r == 0 ? -1 : r == -EPIPE ? LINGER_MS : 0);

    int waited = fiber_group_wait(&connection->replies, 0) ?: fiber_status();
    fiber_group_stop(&connection->replies);
    return r ?: waited;
}

/* The way in has nothing to congest, and where the host's default is BBR, its timers cost dear. */
static void send_unpaced(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

static void serve(struct stream *client, UNUSED void *unused)
{
    struct connection connection = {.client = socket_end_of(stream_take_socket(client)),
                                    .fiber = fiber_self()};
    struct error err = {""};

    send_unpaced(connection.client.fd);
    LIST_INSERT_HEAD(&connections, &connection, entry);
    int r = pass(&connection, &err);
    bool is_told = r < 0 && report_failure(&connection, r, &err);
    if (await_replies(&connection, r) < 0 && !is_told) {
        stream_socket_abort(connection.client.stream);
        if (connection.server.stream)
            stream_socket_abort(connection.server.stream);
    }
    LIST_REMOVE(&connection, entry);
    stream_close(connection.client.stream);
    stream_close(connection.server.stream);
    owner_proxy_free(&connection.proxy);
    fiber_wake(&changed);
}

static void serve_all(UNUSED void *unused)
{
    net_serve(listener, CONNECTIONS_MAX, serve, NULL);
}

int listener_start(struct fiber_group *group, struct in_addr own, const struct sockaddr_in *to,
                   struct error *err)
{
    struct net_address address;

    agent = *to;
    listener = net_ip_address(inet_ntoa(own), FILTER_PORT, &address, err) ?: net_listen(&address);
    if (listener < 0)
        return error_sys(err, listener, "cannot listen on port %d", FILTER_PORT);
    setsockopt(listener, IPPROTO_IP, IP_TTL, &(int){HOP_LIMIT}, sizeof(int));
    fiber_start(group, serve_all, NULL);
    return 0;
}

void listener_apply_rules(void)
{
    struct connection *connection;

    LIST_FOREACH(connection, &connections, entry)
        if (connection->needs && !connection_is_allowed(connection))
            fiber_cancel(connection->fiber);
    fiber_wake(&changed);
}

int listener_await_retirement(void)
{
    int r;

    while ((r = fiber_wait(&changed)) == 0 &&
           (rules_have(RULE_FILTER) || !LIST_EMPTY(&connections)))
        continue;
    return r;
}
