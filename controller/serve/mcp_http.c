#include "controller/serve/mcp_http.h"

#include "lib/base/digest.h"

#define EXCHANGES_MAX 2048

void mcp_http_refuse(struct http_incoming *request, unsigned status, const char *message)
{
    AUTO_BUF struct buf body = {0};

    mcp_format_error(&body, SLICE_NONE, MCP_INVALID_REQUEST, message);
    http_reply(request, status, "application/json", buf_slice(&body));
}

static bool accepts_events(struct http_incoming *request)
{
    const char *accept = http_get_header(request, "Accept").data;

    return accept && (strcasestr(accept, "text/event-stream") || strstr(accept, "*/*"));
}

/* The reply is plain JSON unless a notification comes first. An empty one only opens the stream. */
static void notify(struct mcp_exchange *exchange, struct slice message)
{
    struct http_incoming *request = exchange->transport;

    if (accepts_events(request) && !mcp_is_behind(exchange->server, http_backlog(request)))
        http_send_event(request, message);
}

static int match_header(struct mcp_request *request, const char *name, struct slice expected,
                        struct error *err)
{
    struct slice value = http_get_header(request->exchange->transport, name);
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

/* In the modern protocol, headers repeat parts of the body for proxies, and must agree with it. */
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

static unsigned status_of(const struct mcp_exchange *exchange)
{
    switch (exchange->code) {
    case MCP_PARSE_ERROR:
    case MCP_INVALID_REQUEST:
    case MCP_HEADER_MISMATCH:
    case MCP_MISSING_CAPABILITY:
    case MCP_UNSUPPORTED_VERSION:
        return MHD_HTTP_BAD_REQUEST;
    case MCP_INVALID_PARAMS:
        return exchange->modern ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_OK;
    case MCP_METHOD_NOT_FOUND:
        return exchange->modern ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK;
    default:
        return exchange->reply.len ? MHD_HTTP_OK : MHD_HTTP_ACCEPTED;
    }
}

static void run_exchange(struct mcp_endpoint *endpoint, struct principal *principal,
                         struct http_incoming *request, struct slice version, bool listens)
{
    AUTO_FREE char *looks = xasprintf("%s %.*s %s", principal->grant, SLICE_ARG(version),
                                      http_get_header(request, "User-Agent").data ?: "");
    char client[SHA256_HEX_SIZE];
    struct mcp_exchange exchange = {.server = endpoint->server,
                                    .context = principal,
                                    .transport = request,
                                    .in_flight = &endpoint->in_flight,
                                    .modern = version.len && !mcp_is_legacy_version(version),
                                    .client = client,
                                    .admit = admit,
                                    .notify = notify};

    digest_sha256_hex(slice_of(looks), client);
    if (exchange.modern || listens) /* in the legacy protocol, hanging up cancels no call */
        http_cancel_on_hang_up(request, &exchange.cancelled);
    endpoint->count++;
    mcp_exchange_run(&exchange, listens ? slice_of(endpoint->on_get) : buf_slice(&request->body));
    endpoint->count--;
    mcp_exchange_hold(&exchange, 0);
    http_reply_with(request, status_of(&exchange), exchange.reply.len ? "application/json" : NULL,
                    &exchange.reply, &exchange.share);
}

void mcp_http_serve(struct mcp_endpoint *endpoint, struct principal *principal,
                    struct http_incoming *request)
{
    struct slice version = http_get_header(request, "MCP-Protocol-Version");
    bool listens = streq(request->method, "GET") && endpoint->on_get && accepts_events(request) &&
                   (!version.len || mcp_is_legacy_version(version));

    if (request->too_large) {
        AUTO_FREE char *message =
            xasprintf("the message is larger than the limit of %zu MiB; send it in parts",
                      request->group->body_max / MIB);
        mcp_http_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, message);
    } else if (!streq(request->method, "POST") && !listens) {
        http_add_header(request, "Allow", "POST");
        mcp_http_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "send each MCP message as a POST");
    } else if (endpoint->count >= EXCHANGES_MAX) {
        mcp_http_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                        "too many requests are in flight; try again");
    } else {
        run_exchange(endpoint, principal, request, version, listens);
    }
}
