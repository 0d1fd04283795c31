#include "controller/serve/http_server.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/auth/principal.h"
#include "controller/base/feature.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/serve/gate.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/server.h"
#include "lib/io/net.h"

#include <event2/buffer.h>

#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403

static struct evhttp *http;
static int listener = -1;
static uint16_t port;
static struct principal principal = {ROLE_ASSISTANT, .via = "http"};
static struct mcp_endpoint endpoint = {.server = &assistant_server, .context = &principal};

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

static const struct route *find_route(const char *path)
{
    FOR_EACH_FEATURE(feature)
        for (const struct route *route = feature->routes; route && route->path; route++)
            if (streq(route->path, path))
                return route;
    return NULL;
}

static void answer_route(struct evhttp_request *request, const struct route *route)
{
    AUTO_BUF struct buf body = {0};
    struct error err;

    if (route->answer(mcp_http_header(request, "Authorization"), &body, &err) < 0)
        turn_away(request, HTTP_UNAUTHORIZED, err.message);
    else
        answer(request, route->content_type, buf_slice(&body));
}

static void on_request(struct evhttp_request *request, UNUSED void *unused)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
    struct slice origin = mcp_http_header(request, "Origin");
    bool has_token = access_has_token(slice_of(path), mcp_http_header(request, "Authorization"));

    gate_note_request(request, has_token);
    if (streq(path, "/healthz")) {
        answer(request, "application/json", slice_of("{\"ok\":true}\n"));
    } else if (find_route(path)) {
        answer_route(request, find_route(path));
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

int http_server_open(struct error *err)
{
    if ((listener = access_load_token(err) ?: http_server_listen(err)) < 0)
        return listener;
    mask_add_secret(access_token());
    port = net_local_port(listener);
    return 0;
}

void http_server_close(void)
{
    fd_close(&listener);
}

int http_server_start(struct error *err)
{
    http = evhttp_new(fiber_event_base());
    if (!http || evhttp_accept_socket(http, listener) < 0)
        return error_sys(err, ENOMEM, "cannot start the HTTP server");
    listener = -1;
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
