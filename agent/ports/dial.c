/* The workstation's end of an exposed port. It connects to this machine's own listeners only. */
#include "agent/methods.h"

#include "agent/exec/listening.h"

#define WAIT_MS_MAX (10 * 60 * 1000)

static int read_port(const struct mcp_request *request, uint16_t *port, struct error *err)
{
    int64_t number;

    if (slice_to_int(json_member(request->params, "port"), 1, UINT16_MAX, &number) < 0)
        return error_set(err, EINVAL, "port must be a number from 1 to 65535");
    *port = (uint16_t)number;
    return 0;
}

/* Most servers answer on 127.0.0.1, and trying it costs less than reading the kernel's tables. */
static int connect_to(uint16_t port, struct error *err)
{
    struct net_address address;

    int fd = net_ip_address("127.0.0.1", port, &address, err) ?: net_connect(&address);
    if (fd == -ECONNREFUSED && listening_address(port, &address))
        fd = net_connect(&address);
    return fd;
}

static int await_connection(uint16_t port, int64_t wait_ms, struct error *err)
{
    int64_t deadline = now_ms() + wait_ms;
    int fd;

    while ((fd = connect_to(port, err)) == -ECONNREFUSED && now_ms() < deadline)
        if (fiber_sleep(LISTENING_RECHECK_MS) < 0)
            break;
    return fd < 0 ? error_sys(err, fd, "cannot connect to port %u", port) : fd;
}

int dial_handle(struct mcp_request *request, struct error *err)
{
    struct stream *client;
    int64_t wait_ms = 0;
    uint16_t port;

    slice_to_int(json_member(request->params, "waitMs"), 0, WAIT_MS_MAX, &wait_ms);
    int fd = read_port(request, &port, err) ?: await_connection(port, wait_ms, err);
    if (fd < 0)
        return fd;

    AUTO_STREAM struct stream *server = stream_from_socket(fd);
    int r = mcp_accept(request, &client, err);
    if (r == 0 && (r = stream_splice(client, server)) < 0) {
        stream_socket_abort(server);
        return error_sys(err, r, "the connection to port %u was cut", port);
    }
    return r;
}

int dial_handle_listening(struct mcp_request *request, struct error *err)
{
    struct net_address address;
    uint16_t port;

    int r = read_port(request, &port, err);
    if (r == 0)
        buf_printf(&request->result, "{\"listening\":%s}",
                   listening_address(port, &address) ? "true" : "false");
    return r;
}
