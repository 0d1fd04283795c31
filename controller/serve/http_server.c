#include "controller/serve/http_server.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/auth/principal.h"
#include "controller/base/feature.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/server.h"
#include "lib/io/net.h"

#define NO_TOKEN_MESSAGE                                                                           \
    "the token is missing or wrong; send it as \"Authorization: Bearer TOKEN\" or use "            \
    "/mcp/TOKEN. `berth status` shows it"

static uint16_t port;
static struct principal principal = {ROLE_ASSISTANT, .via = "http"};
static struct mcp_endpoint endpoint = {.server = &assistant_server, .context = &principal};

static void turn_away(struct http_incoming *request, unsigned status, const char *reason)
{
    if (status == MHD_HTTP_UNAUTHORIZED)
        http_add_header(request, "WWW-Authenticate", "Bearer");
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

static void answer_route(struct http_incoming *request, const struct route *route)
{
    AUTO_BUF struct buf body = {0};
    struct error err;

    if (route->answer(http_get_header(request, "Authorization"), &body, &err) < 0)
        turn_away(request, MHD_HTTP_UNAUTHORIZED, err.message);
    else
        http_reply(request, MHD_HTTP_OK, route->content_type, buf_slice(&body));
}

static bool has_token(struct http_incoming *request)
{
    return access_has_token(slice_of(request->path), http_get_header(request, "Authorization"));
}

static void on_request(struct http_incoming *request)
{
    const char *path = request->path;
    struct slice origin = http_get_header(request, "Origin");

    if (streq(path, "/healthz")) {
        http_reply(request, MHD_HTTP_OK, "application/json", slice_of("{\"ok\":true}\n"));
    } else if (find_route(path)) {
        answer_route(request, find_route(path));
    } else if (!access_allows_host(http_get_header(request, "Host")) ||
               (origin.data && !access_allows_origin(origin))) {
        turn_away(request, MHD_HTTP_FORBIDDEN,
                  "this Host or Origin is not allowed; the owner can add it to ALLOWED_HOSTS");
    } else if (!streq(path, "/mcp") && !skip_prefix(path, "/mcp/")) {
        mcp_http_refuse(request, MHD_HTTP_NOT_FOUND, "MCP is served at /mcp");
    } else if (!has_token(request)) {
        turn_away(request, MHD_HTTP_UNAUTHORIZED, NO_TOKEN_MESSAGE);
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
    int fd = access_load_token(err) ?: http_server_listen(err);

    mask_add_secret(access_token());
    port = fd < 0 ? 0 : net_local_port(fd);
    return fd;
}

void http_server_serve(void *fd)
{
    struct http_group clients = {on_request, MCP_MESSAGE_MAX, .is_trusted = has_token};

    http_listen(&(struct http_listener){&clients, *(int *)fd, NULL});
}

uint16_t http_server_port(void)
{
    return port;
}

char *http_server_url(void)
{
    return net_http_url(settings.published_on ?: settings.host, port, "/mcp");
}
