#include "init/filter/plain_http.h"

#include "init/filter/tally.h"
#include "init/filter/upstream.h"

#define SWITCHING "HTTP/1.1 101"

enum route {
    ROUTE_TO_SERVER,
    ROUTE_BY_PROXY,     /* the client knows nothing of it */
    ROUTE_AS_ADDRESSED, /* the client has written for the proxy */
};

static int judge(struct connection *connection, const struct plain_request *request,
                 bool asks_proxy, struct error *err)
{
    struct place place = request->place;

    if (!*place.host || request->is_connect || (asks_proxy && !request->is_absolute))
        return -EBADMSG;
    if (!asks_proxy && request->is_absolute && place.port != connection->place.port)
        return -EBADMSG;
    if (!asks_proxy)
        place.port = connection->place.port;
    return connection_judge(connection, &place, ACCESS_WEB, err);
}

/* A proxy takes HTTP as it is more readily than in a tunnel, which a WebSocket needs. */
static int dial(struct connection *connection, const struct plain_request *request,
                enum route *route, struct error *err)
{
    if (*route == ROUTE_TO_SERVER && !connection->server.stream && !request->wants_websocket &&
        rules_proxy_for(&connection->named, RULE_HTTP_PROXY, &connection->proxy))
        *route = ROUTE_BY_PROXY;
    if (*route == ROUTE_TO_SERVER)
        return connection_dial(connection, err);

    connection->place = connection->named;
    int r = upstream_connect_to_proxy(&connection->proxy, &connection->server, err);
    if (r == 0)
        tally_count(OUTCOME_REACHED, &connection->place);
    return r;
}

static int send_head(const struct connection *connection, const struct plain_request *request,
                     enum route route)
{
    struct slice head = buf_slice(&request->head);
    AUTO_BUF struct buf for_proxy = {0};

    if (route == ROUTE_TO_SERVER)
        return stream_write(connection->server.stream, head);
    buf_append(&for_proxy, slice_head(head, request->target_at));
    if (!request->is_absolute)
        buf_printf(&for_proxy, "http://%s",
                   connection->named.port == HTTP_PORT ? connection->named.host
                                                       : PLACE_TEXT(&connection->named));
    buf_append(&for_proxy,
               slice_between(head, request->target_at + (head.data[request->target_at] == '*'),
                             head.len - strlen("\r\n")));
    upstream_add_credentials(&connection->proxy, &for_proxy);
    buf_puts(&for_proxy, "\r\n");
    return stream_write(connection->server.stream, buf_slice(&for_proxy));
}

static int send_body(const struct connection *connection, struct plain_request *request)
{
    AUTO_BUF struct buf framing = {0};
    int64_t bytes;
    int r;

    while ((r = plain_request_next_piece(connection->client.stream, request, &framing, &bytes)) > 0)
        if ((r = stream_write(connection->server.stream, buf_slice(&framing))) < 0 ||
            (r = pump(&connection->client, &connection->server, bytes)) < 0)
            break;
    return r;
}

/* Returns whether the server has agreed, after which no more requests can follow. */
static int pass_upgrade_status(struct connection *connection)
{
    char status[sizeof(SWITCHING) - 1];

    int r = stream_read_exact(connection->server.stream, status, sizeof(status));
    if (r <= 0)
        return r ?: -EPIPE;
    connection->expects_status = false;
    return stream_write(connection->client.stream, SLICE(status, sizeof(status)))
               ?: slice_is(SLICE(status, sizeof(status)), SWITCHING);
}

/*
 * Replies are not read, so only a first request can be seen to succeed. A proxy might go on taking
 * requests whatever it answers, and any other upgrade, such as to HTTP/2, could name further hosts.
 */
static bool may_become_websocket(const struct connection *connection,
                                 const struct plain_request *request, enum route route)
{
    return request->wants_websocket && request->body == BODY_NONE && route == ROUTE_TO_SERVER &&
           (!connection->has_replies || rules_access(&connection->place) == ACCESS_ANY);
}

/* Returns 1 if the connection has become a WebSocket. */
static int send_request(struct connection *connection, struct plain_request *request,
                        enum route route)
{
    bool may_upgrade = may_become_websocket(connection, request, route);

    if (!may_upgrade)
        plain_request_forbid_upgrade(request);
    int r = send_head(connection, request, route);
    if (r == 0 && may_upgrade)
        r = connection->has_replies ? 1 : pass_upgrade_status(connection);
    if (r != 0)
        return r;
    connection_start_replies(connection);
    return send_body(connection, request);
}

int plain_http_pass(struct connection *connection, struct plain_request *request, bool asks_proxy,
                    struct error *err)
{
    enum route route = asks_proxy ? ROUTE_AS_ADDRESSED : ROUTE_TO_SERVER;

    int r = judge(connection, request, asks_proxy, err) ?: dial(connection, request, &route, err);
    while (r == 0 && (r = send_request(connection, request, route)) == 0) {
        struct place before = connection->named;

        if ((r = plain_request_read(connection->client.stream, request)) == 0) {
            stream_finish(connection->server.stream);
            return 0;
        }
        r = r < 0 ? r : judge(connection, request, asks_proxy, err);
        if (r == 0 && !streq(before.host, connection->named.host))
            tally_count(OUTCOME_REACHED, &connection->named);
    }
    return r < 0 ? r : connection_pass_all(connection, SLICE_NONE);
}
