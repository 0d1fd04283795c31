#include "controller/serve/route.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "controller/serve/mcp_http.h"

bool route_is_public(struct http_incoming *request)
{
    /* A proxy may put this machine's own name in Host. */
    static const char *const added_by_proxies[] = {
        "Forwarded", "X-Forwarded-For",  "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP",
        "Via",       "CF-Connecting-IP",
    };

    for (size_t i = 0; i < ARRAY_SIZE(added_by_proxies); i++)
        if (http_get_header(request, added_by_proxies[i]).data)
            return true;
    return !access_is_own_host(http_get_header(request, "Host"));
}

static bool covers(const struct route *route, const char *path)
{
    return slice_ends_with(slice_of(route->path), "/") ? skip_prefix(path, route->path) != NULL
                                                       : streq(path, route->path);
}

const struct route *route_find(struct http_incoming *request)
{
    FOR_EACH_FEATURE(feature)
        for (const struct route *route = feature->routes; route && route->path; route++)
            if (covers(route, request->path) &&
                (route->reach != ROUTE_LOCAL || !route_is_public(request)) &&
                (!route->is_served || route->is_served(request)))
                return route;
    return NULL;
}

/* Unlike /mcp, a page takes nothing from another port of this machine: a workstation may serve it.
 */
static bool comes_from_own_page(struct http_incoming *request)
{
    struct slice origin = http_get_header(request, "Origin");
    struct slice host = http_get_header(request, "Host");

    if (!access_allows_host(host))
        return false;
    if (!origin.data || (access_public_origin() && slice_is(origin, access_public_origin())))
        return true;
    return (slice_eat(&origin, "http://") || slice_eat(&origin, "https://")) &&
           slice_equal(origin, host);
}

void route_serve(const struct route *route, struct http_incoming *request)
{
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    if (route->reach != ROUTE_ANY_HOST && !comes_from_own_page(request)) {
        route_turn_away(request, MHD_HTTP_FORBIDDEN, ROUTE_FOREIGN_MESSAGE);
    } else if (!settings_list_has(route->methods, request->method)) {
        http_add_header(request, "Allow", route->methods);
        mcp_http_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this page takes another method");
    } else if (request->too_large) {
        mcp_http_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "the body is too large for this page");
    } else {
        route->handle(request);
    }
}

void route_reply_json(struct http_incoming *request, unsigned status, const cJSON *body)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, body);
    http_add_header(request, "Cache-Control", "no-store");
    http_reply_with(request, status, "application/json", &text, &(struct budget_share){0});
}

void route_turn_away(struct http_incoming *request, unsigned status, const char *reason)
{
    audit_record_stranger(reason);
    mcp_http_refuse(request, status, reason);
}
