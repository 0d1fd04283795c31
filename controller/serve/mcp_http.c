#include "controller/serve/mcp_http.h"

#include "controller/serve/delivery.h"
#include "controller/serve/gate.h"
#include "lib/base/digest.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#define EXCHANGES_MAX 2048
#define KEEP_ALIVE_SECONDS 15

struct http_exchange {
    struct mcp_exchange exchange;
    struct evhttp_request *request;
    struct evhttp_connection *connection; /* NULL once it has closed */
    struct fiber *fiber;
    struct budget_share body_share;
    struct event *hang_up, *keep_alive;
    char client[SHA256_HEX_SIZE];
    const char *implied; /* for a GET, the message that it stands for */
    bool streaming, ungated;
};

struct slice mcp_http_header(struct evhttp_request *request, const char *name)
{
    return slice_of(evhttp_find_header(evhttp_request_get_input_headers(request), name));
}

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void mcp_http_refuse(struct evhttp_request *request, int status, const char *message)
{
    AUTO_BUF struct buf body = {0};

    mcp_format_error(&body, SLICE_NONE, MCP_INVALID_REQUEST, message);
    add_header(request, "Content-Type", "application/json");
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void send_event(struct http_exchange *self, const char *prefix, struct slice data)
{
    struct evbuffer *chunk = evhttp_request_get_output_buffer(self->request);

    if (!self->connection)
        return;
    evbuffer_add(chunk, prefix, strlen(prefix));
    evbuffer_add(chunk, data.data, data.len);
    evbuffer_add(chunk, "\n\n", 2);
    evhttp_send_reply_chunk(self->request, chunk);
}

static void on_keep_alive(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    send_event(argument, ":", slice_of(""));
}

static bool accepts_events(struct evhttp_request *request)
{
    const char *accept = mcp_http_header(request, "Accept").data;

    return accept && (strcasestr(accept, "text/event-stream") || strstr(accept, "*/*"));
}

/* The reply is plain JSON unless a notification comes first. An empty one only opens the stream. */
static void notify(struct mcp_exchange *exchange, struct slice message)
{
    struct http_exchange *self = CONTAINER_OF(exchange, struct http_exchange, exchange);

    if (!self->connection || !accepts_events(self->request))
        return;
    if (!TAKE_VALUE(self->streaming, true)) {
        add_header(self->request, "Content-Type", "text/event-stream");
        add_header(self->request, "Cache-Control", "no-cache");
        add_header(self->request, "X-Accel-Buffering", "no");
        evhttp_send_reply_start(self->request, HTTP_OK, NULL);
        self->keep_alive = event_new(fiber_event_base(), -1, EV_PERSIST, on_keep_alive, self);
        if (self->keep_alive)
            event_add(self->keep_alive, &(struct timeval){KEEP_ALIVE_SECONDS, 0});
    }
    struct bufferevent *socket = evhttp_connection_get_bufferevent(self->connection);
    if (!mcp_is_behind(exchange->server, evbuffer_get_length(bufferevent_get_output(socket))))
        send_event(self, message.len ? "data: " : ":", message.len ? message : slice_of(""));
}

/* Only in the modern era does hanging up cancel a request. */
static void on_hang_up(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct http_exchange *self = argument;

    if (self->exchange.modern || self->implied) {
        self->exchange.cancelled = true;
        fiber_cancel(self->fiber);
    }
}

/* evhttp leaves the request to us, detached, and frees it when we answer it. */
static void on_connection_closed(void *argument)
{
    struct http_exchange *self = argument;

    self->connection = NULL;
    if (self->hang_up)
        event_free(TAKE_PTR(self->hang_up));
    if (self->fiber)
        on_hang_up(-1, 0, self);
}

static void on_ungated_closed(UNUSED struct evhttp_connection *connection, void *argument)
{
    on_connection_closed(argument);
}

static void ask_to_hear_of_close(struct http_exchange *self, bool wanted)
{
    if (self->ungated)
        evhttp_connection_set_closecb(self->connection, wanted ? on_ungated_closed : NULL, self);
    else
        gate_on_close(self->connection, wanted ? on_connection_closed : NULL, self);
}

/*
 * While a reply is pending evhttp does not read, so it misses a disconnect; and its read timeout
 * would end a quiet stream.
 */
static void watch_connection(struct http_exchange *self)
{
    struct bufferevent *socket = evhttp_connection_get_bufferevent(self->connection);

    bufferevent_set_timeouts(socket, NULL, &(struct timeval){HTTP_IDLE_SECONDS, 0});
    self->hang_up =
        event_new(fiber_event_base(), bufferevent_getfd(socket), EV_CLOSED, on_hang_up, self);
    if (self->hang_up)
        event_add(self->hang_up, NULL);
}

static void unwatch_connection(struct http_exchange *self)
{
    const struct timeval idle = {HTTP_IDLE_SECONDS, 0};

    if (self->hang_up)
        event_free(self->hang_up);
    if (self->keep_alive)
        event_free(self->keep_alive);
    if (self->connection) {
        ask_to_hear_of_close(self, false);
        bufferevent_set_timeouts(evhttp_connection_get_bufferevent(self->connection), &idle, &idle);
    }
}

static int match_header(struct mcp_request *request, const char *name, struct slice expected,
                        struct error *err)
{
    struct http_exchange *self = CONTAINER_OF(request->exchange, struct http_exchange, exchange);
    struct slice value = slice_trim(mcp_http_header(self->request, name));
    AUTO_BUF struct buf decoded = {0};

    if (!value.data)
        return mcp_fail(request, MCP_HEADER_MISMATCH, err, "the %s header is missing", name);
    if (slice_ends_with(value, "?=") && slice_eat(&value, "=?base64?") &&
        base64_decode_append(&decoded, slice_head(value, value.len - strlen("?="))) == 0)
        value = buf_slice(&decoded);
    if (!slice_equal(value, expected))
        return mcp_fail(request, MCP_HEADER_MISMATCH, err,
                        "the %s header must be \"%.*s\", as in the body", name,
                        SLICE_ARG(expected));
    return 0;
}

/* In the modern era, headers repeat parts of the body for proxies, and must agree with it. */
static int admit(struct mcp_request *request, struct error *err)
{
    AUTO_BUF struct buf version = {0}, name = {0};
    const char *key = NULL;

    if (streq(request->method, "tools/call") || streq(request->method, "prompts/get"))
        key = "name";
    else if (streq(request->method, "resources/read"))
        key = "uri";

    json_unquote(&version, json_member(request->meta, MCP_META("protocolVersion")));
    int r = match_header(request, "MCP-Protocol-Version", buf_slice(&version), err)
                ?: match_header(request, "Mcp-Method", slice_of(request->method), err);
    if (r == 0 && key && json_unquote(&name, json_member(request->params, key)) == 0)
        r = match_header(request, "Mcp-Name", buf_slice(&name), err);
    return r;
}

static int status_of(const struct mcp_exchange *exchange)
{
    switch (exchange->code) {
    case MCP_PARSE_ERROR:
    case MCP_INVALID_REQUEST:
    case MCP_HEADER_MISMATCH:
    case MCP_MISSING_CAPABILITY:
    case MCP_UNSUPPORTED_VERSION:
        return HTTP_BADREQUEST;
    case MCP_INVALID_PARAMS:
        return exchange->modern ? HTTP_BADREQUEST : HTTP_OK;
    case MCP_METHOD_NOT_FOUND:
        return exchange->modern ? HTTP_NOTFOUND : HTTP_OK;
    default:
        return exchange->reply.len ? HTTP_OK : 202;
    }
}

static void send_reply(struct http_exchange *self)
{
    struct evbuffer *out = evhttp_request_get_output_buffer(self->request);

    mcp_exchange_hold(&self->exchange, 0);
    int status = status_of(&self->exchange);
    bool has_reply = self->connection && self->exchange.reply.len;
    if (has_reply && self->streaming)
        evbuffer_add_printf(out, "data: ");
    else if (has_reply)
        add_header(self->request, "Content-Type", "application/json");
    if (has_reply)
        delivery_add(out, evhttp_connection_get_bufferevent(self->connection), &self->exchange);

    if (!self->streaming) {
        evhttp_send_reply(self->request, status, NULL, NULL);
        return;
    }
    if (has_reply)
        send_event(self, "", slice_of("")); /* which ends what is in `out` */
    evhttp_send_reply_end(self->request);
}

static void run_exchange(void *argument)
{
    AUTO_FREE struct http_exchange *self = argument;
    struct evbuffer *body = evhttp_request_get_input_buffer(self->request);

    self->fiber = fiber_self();
    if (self->connection)
        watch_connection(self);
    mcp_exchange_run(&self->exchange,
                     self->implied ? slice_of(self->implied)
                                   : SLICE(evbuffer_pullup(body, -1), evbuffer_get_length(body)));
    unwatch_connection(self);
    evbuffer_drain(body, evbuffer_get_length(body));
    budget_release(&self->body_share);

    send_reply(self);
    buf_free(&self->exchange.reply);
    budget_release(&self->exchange.share);
}

void mcp_http_serve(struct mcp_endpoint *endpoint, struct evhttp_request *request)
{
    struct slice version = slice_trim(mcp_http_header(request, "MCP-Protocol-Version"));
    enum evhttp_cmd_type command = evhttp_request_get_command(request);
    bool listens = command == EVHTTP_REQ_GET && endpoint->on_get && accepts_events(request) &&
                   (!version.len || mcp_is_legacy_version(version));

    if (command != EVHTTP_REQ_POST && !listens) {
        add_header(request, "Allow", "POST");
        mcp_http_refuse(request, HTTP_BADMETHOD, "send each MCP message as a POST");
        return;
    }
    if (endpoint->exchanges.count >= EXCHANGES_MAX) {
        mcp_http_refuse(request, HTTP_SERVUNAVAIL, "too many requests are in flight; try again");
        return;
    }

    struct http_exchange *self = NEW(struct http_exchange);
    AUTO_FREE char *looks =
        xasprintf("%.*s %s", SLICE_ARG(version), mcp_http_header(request, "User-Agent").data ?: "");
    digest_sha256_hex(slice_of(looks), self->client);
    self->request = request;
    self->implied = listens ? endpoint->on_get : NULL;
    self->connection = evhttp_request_get_connection(request);
    self->exchange = (struct mcp_exchange){.server = endpoint->server,
                                           .context = endpoint->context,
                                           .in_flight = &endpoint->in_flight,
                                           .modern = version.len && !mcp_is_legacy_version(version),
                                           .client = self->client,
                                           .admit = admit,
                                           .notify = notify};
    self->ungated = endpoint->ungated;
    if (!self->ungated)
        self->body_share = gate_take_share(request);
    ask_to_hear_of_close(self, true);
    fiber_start(&endpoint->exchanges, run_exchange, self);
}
