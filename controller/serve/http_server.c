#include "controller/serve/http_server.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/auth/principal.h"
#include "controller/base/settings.h"
#include "controller/features/metrics/metrics.h"
#include "controller/serve/gate.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/server.h"
#include "lib/io/net.h"

#include <event2/buffer.h>

#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403

static struct evhttp *http;
static uint16_t port;
static struct principal caller = {.via = "http"};
static struct mcp_endpoint endpoint = {.server = &assistant_server, .context = &caller};

static void answer(struct evhttp_request *request, const char *type, struct slice body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    evhttp_send_reply(request, HTTP_OK, NULL, NULL);
}

static void turn_away(struct evhttp_request *request, int status, const char *reason)
{
    if (status == HTTP_UNAUTHORIZED)
        evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate", "Bearer");
    audit_record_stranger(reason);
    mcp_http_refuse(request, status, reason);
}

/* Any Host will do: Prometheus asks for a pod by its address, and no browser adds a token. */
static void answer_metrics(struct evhttp_request *request)
{
    AUTO_BUF struct buf text = {0};

    if (!access_opens_metrics(mcp_http_header(request, "Authorization"))) {
        turn_away(request, HTTP_UNAUTHORIZED,
                  "send BERTH_METRICS_TOKEN or the token as \"Authorization: Bearer TOKEN\"");
        return;
    }
    metrics_write(&text);
    answer(request, METRICS_CONTENT_TYPE, buf_slice(&text));
}

static void on_request(struct evhttp_request *request, UNUSED void *unused)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
    struct slice origin = mcp_http_header(request, "Origin");
    bool has_token = access_has_token(slice_of(path), mcp_http_header(request, "Authorization"));

    gate_note_request(request, has_token);
    if (streq(path, "/healthz")) {
        answer(request, "application/json", slice_of("{\"ok\":true}\n"));
    } else if (streq(path, "/metrics")) {
        answer_metrics(request);
    } else if (!access_allows_host(mcp_http_header(request, "Host")) ||
               (origin.data && !access_allows_origin(origin))) {
        turn_away(request, HTTP_FORBIDDEN,
                  "this Host or Origin is not allowed; the owner can add it to ALLOWED_HOSTS");
    } else if (!streq(path, "/mcp") && !skip_prefix(path, "/mcp/")) {
        mcp_http_refuse(request, HTTP_NOTFOUND, "MCP is served at /mcp");
    } else if (!has_token) {
        turn_away(request, HTTP_UNAUTHORIZED, HTTP_NO_TOKEN_MESSAGE);
    } else {
        mcp_http_serve(&endpoint, request);
    }
}

int http_server_listen(struct error *err)
{
    struct net_address address;

    if (net_ip_address(settings.host, (uint16_t)settings.port, &address, err) < 0)
        return error_wrap(err, EINVAL, "BERTH_HOST");
    int fd = net_listen(&address);
    if (fd == -EADDRINUSE)
        return error_set(
            err, fd,
            "port %lld on %s is in use; stop the program that has it, or choose another "
            "with --port or BERTH_PORT",
            (long long)settings.port, settings.host);
    if (fd < 0)
        return error_sys(err, fd, "cannot listen on %s, port %lld (BERTH_HOST, BERTH_PORT)",
                         settings.host, (long long)settings.port);
    return fd;
}

int http_server_start(struct error *err)
{
    AUTO_CLOSE int fd = access_load_token(err) ?: http_server_listen(err);
    if (fd < 0)
        return fd;

    audit_add_secret(access_token());
    audit_add_secret(settings.metrics_token);
    port = net_local_port(fd);
    http = evhttp_new(fiber_event_base());
    if (!http || evhttp_accept_socket(http, fd) < 0)
        return error_sys(err, ENOMEM, "cannot start the HTTP server");
    fd = -1;
    evhttp_set_gencb(http, on_request, NULL);
    evhttp_set_default_content_type(http, NULL);
    evhttp_set_timeout(http, HTTP_IDLE_SECONDS);
    gate_install(http);
    return 0;
}

void http_server_stop(void)
{
    fiber_group_stop(&endpoint.exchanges);
    if (http)
        evhttp_free(TAKE_PTR(http));
}

uint16_t http_server_port(void)
{
    return port;
}

char *http_server_url(void)
{
    return net_http_url(settings.published_on ?: settings.host, port, "/mcp");
}
