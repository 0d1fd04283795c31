/* The agent's part in carrying (lib/protocol/carry.h): it joins streams, and reads none of them. */
#include "agent/network/carry.h"

#include "agent/exec/refusals.h"
#include "agent/methods.h"
#include "agent/network/filter_port.h"
#include "agent/server.h"
#include "lib/dns/name.h"
#include "lib/io/net.h"
#include "lib/mcp/rpc.h"
#include "lib/protocol/carry.h"
#include "lib/protocol/name_filter.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* Below the streams that the controller accepts, so that further ones wait. */
#define CONNECTIONS_MAX 96
#define LINE_MAX_BYTES 1024
#define OPENING_TIMEOUT_MS (80 * 1000)

static int listener = -1;

int carry_read_place(struct stream *client, struct buf *line, struct slice *host, int64_t *port)
{
    int r = stream_read_line(client, line);
    struct slice rest = buf_slice(line);

    if (r <= 0 || !slice_split(&rest, ':', host) || slice_to_int(rest, 1, UINT16_MAX, port) < 0)
        return -EPROTO;
    return 0;
}

static int open_to_controller(struct stream *client, struct stream **controller, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(LINE_MAX_BYTES);
    struct slice host;
    int64_t port;
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    int r = carry_read_place(client, &line, &host, &port);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *params = JSON_OF({"host", json_text(host)}, {"port", json_int(port)});
    r = server_open_to_controller(controller, err)
            ?: rpc_call(*controller, CARRY_METHOD, params, NULL, err);
    if (r < 0) {
        AUTO_FREE char *note = xasprintf("Berth could not pass a connection to %.*s, which has a "
                                         "secret: %s.",
                                         SLICE_ARG(host), err->message);
        refusals_note(note);
    }
    return r;
}

static void hand_over(struct stream *client, UNUSED void *unused)
{
    AUTO_STREAM struct stream *controller = NULL;

    if (open_to_controller(client, &controller, IGNORE_ERROR) < 0 ||
        stream_splice(client, controller) < 0)
        stream_socket_abort(client);
}

static void serve(UNUSED void *unused)
{
    net_serve(listener, CONNECTIONS_MAX, hand_over, NULL);
    fd_close(&listener);
}

int carry_handle_listen(UNUSED struct mcp_request *request, struct error *err)
{
    if (listener >= 0)
        return 0;
    AUTO_CLOSE int fd = filter_port_bind(SOCK_STREAM);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0)
        return error_sys(err, fd < 0 ? fd : errno, "cannot listen on port %d", FILTER_AGENT_PORT);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    listener = TAKE_FD(fd);
    refusals_hear_filter();
    fiber_start(NULL, serve, NULL);
    return 0;
}

/* The filter says why in its reason phrase, and sends no header if it agrees. */
int carry_ask_for_tunnel(struct stream *filter, const char *host, int64_t port, struct error *err)
{
    AUTO_FREE char *head = xasprintf("CONNECT %s:%lld HTTP/1.1\r\n\r\n", host, (long long)port);
    AUTO_BUF struct buf line = BUF_LIMITED(LINE_MAX_BYTES);
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    if (stream_write(filter, slice_of(head)) < 0 || stream_read_line(filter, &line) <= 0)
        return error_set(err, EIO, "the name filter did not connect to %s", host);
    if (!slice_starts_with(buf_slice(&line), "HTTP/1.1 200 "))
        return error_set(
            err, ECONNREFUSED, "%.*s",
            SLICE_ARG(slice_trim(slice_skip(buf_slice(&line), strlen("HTTP/1.1 200 ")))));
    return stream_read_line(filter, &line) > 0 ? 0
                                               : error_set(err, EIO, "the name filter has ended");
}

int carry_handle_dial(struct mcp_request *request, struct error *err)
{
    char typed[DNS_NAME_SIZE], host[DNS_NAME_SIZE];
    struct stream *controller;
    int64_t port;

    if (!json_copy_string(json_member(request->params, "host"), typed, sizeof(typed)) ||
        !dns_name_parse(slice_of(typed), host) ||
        slice_to_int(json_member(request->params, "port"), 1, UINT16_MAX, &port) < 0)
        return error_set(err, EINVAL, "it needs a host's name and a port");
    int fd = filter_port_connect();
    if (fd < 0)
        return error_sys(err, fd, "cannot reach the name filter");

    AUTO_STREAM struct stream *filter = stream_from_socket(fd);
    int r = carry_ask_for_tunnel(filter, host, port, err) ?: mcp_accept(request, &controller, err);
    if (r == 0 && (r = stream_splice(controller, filter)) < 0) {
        stream_socket_abort(filter);
        return error_sys(err, r, "the connection to %s was cut", host);
    }
    return r;
}
