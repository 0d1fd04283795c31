#include "agent/gateway/gateway.h"

#include "agent/server.h"
#include "lib/base/log.h"
#include "lib/io/net.h"
#include "lib/mcp/mcp.h"
#include "lib/mcp/rpc.h"

/* Always the same if it can be, so that the URL may be written into a client's configuration. */
#define USUAL_PORT 18789

/* Below the limit of the controller, so that further ones wait and are not refused. */
#define CONNECTIONS_MAX 96
#define LINGER_MS 5000

static int listener = -1;

/* Closing with the request unread would reset the connection, and lose the answer. */
static void linger(struct stream *client)
{
    SCOPED_TIMEOUT(LINGER_MS);

    stream_discard(client);
}

static void refuse(struct stream *client, const char *why)
{
    AUTO_BUF struct buf body = {0}, reply = {0};
    SCOPED_TIMEOUT(LINGER_MS);

    mcp_format_error(&body, SLICE_NONE, MCP_INTERNAL_ERROR, why);
    buf_printf(&reply,
               "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
               body.len, buf_string(&body));
    stream_write(client, buf_slice(&reply));
    stream_finish(client);
    linger(client);
}

static void hand_over(struct stream *client, UNUSED void *unused)
{
    AUTO_STREAM struct stream *controller = NULL;
    struct error err;

    int r = server_open_to_controller(&controller, &err)
                ?: rpc_call(controller, "berth/gateway", NULL, NULL, &err);
    if (r < 0) {
        refuse(client, err.message);
    } else if (stream_relay(client, controller) == 0) {
        stream_close(TAKE_PTR(controller));
        linger(client);
    }
}

static void serve(UNUSED void *unused)
{
    net_serve(listener, CONNECTIONS_MAX, hand_over, NULL);
    fd_close(&listener);
}

static int listen_on(uint16_t port)
{
    struct net_address address;

    return net_ip_address("127.0.0.1", port, &address, IGNORE_ERROR) ?: net_listen(&address);
}

void gateway_start(void)
{
    if ((listener = listen_on(USUAL_PORT)) < 0 && (listener = listen_on(0)) < 0) {
        log_line("there is no MCP gateway: cannot listen on loopback: %s", strerror(-listener));
        return;
    }
    AUTO_FREE char *url = xasprintf("http://127.0.0.1:%u/mcp", net_local_port(listener));
    setenv("MCP_GATEWAY_URL", url, 1);
    fiber_start(NULL, serve, NULL);
}
