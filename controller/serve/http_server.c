#include "controller/serve/http_server.h"

#include "controller/auth/access.h"
#include "controller/auth/grant.h"
#include "controller/base/feature.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/route.h"
#include "controller/serve/server.h"
#include "lib/io/net.h"

#define NO_TOKEN_MESSAGE                                                                           \
    "the token is missing or wrong; send it as \"Authorization: Bearer TOKEN\" or use "            \
    "/mcp/TOKEN. `berth token create` makes one"

static uint16_t port;
static struct mcp_endpoint endpoint = {.server = &assistant_server};

static bool identify(struct http_incoming *request, struct principal *client)
{
    return access_identify(slice_of(request->path), http_get_header(request, "Authorization"),
                           client);
}

static void ask_for_token(struct http_incoming *request)
{
    AUTO_BUF struct buf parameters = {0};

    FEATURES_TELL(challenge, request->path, &parameters);
    if (parameters.len && http_get_header(request, "Authorization").len)
        buf_puts(&parameters, ", error=\"invalid_token\"");

    AUTO_FREE char *challenge =
        xasprintf("Bearer%s%s", parameters.len ? " " : "", buf_string(&parameters));
    http_add_header(request, "WWW-Authenticate", challenge);
    route_turn_away(request, MHD_HTTP_UNAUTHORIZED, NO_TOKEN_MESSAGE);
}

static bool is_trusted(struct http_incoming *request)
{
    const struct route *route = route_find(request);

    if (!route)
        return identify(request, &(struct principal){0});
    request->body_max = route->body_max;
    return route->is_trusted && route->is_trusted(request);
}

static void on_request(struct http_incoming *request)
{
    const char *path = request->path;
    struct slice origin = http_get_header(request, "Origin");
    struct principal client;

    settings_refresh();
    const struct route *route = route_find(request);
    if (streq(path, "/healthz")) {
        http_reply(request, MHD_HTTP_OK, "application/json", slice_of("{\"ok\":true}\n"));
    } else if (route) {
        route_serve(route, request);
    } else if (!access_allows_host(http_get_header(request, "Host")) ||
               (origin.data && !access_allows_origin(origin))) {
        route_turn_away(request, MHD_HTTP_FORBIDDEN, ROUTE_FOREIGN_MESSAGE);
    } else if (!streq(path, "/mcp") && !skip_prefix(path, "/mcp/")) {
        mcp_http_refuse(request, MHD_HTTP_NOT_FOUND, "MCP is served at /mcp");
    } else if (!identify(request, &client)) {
        ask_for_token(request);
    } else {
        grant_note_use(client.grant);
        mcp_http_serve(&endpoint, &client, request);
    }
}

void http_server_cancel_calls(const char *grant)
{
    const struct mcp_request *call;

    LIST_FOREACH(call, &endpoint.in_flight, link)
        if (streq(principal_of(call)->grant, grant))
            fiber_cancel(call->fiber);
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
    struct http_group clients = {on_request, MCP_MESSAGE_MAX, .is_trusted = is_trusted};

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
