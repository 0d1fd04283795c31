/*
 * A feature's pages, beside /mcp. The listener checks the Host, the Origin, the method and the size
 * of the body. Who may have the page is the handler's to check, and it answers by serve/http.h.
 */
#pragma once

#include "controller/serve/http.h"
#include "lib/json/json.h"

/* Which requests reach a route. For the others it does not exist. */
enum route_reach {
    ROUTE_LOCAL,    /* those that are not public: see route_is_public */
    ROUTE_PUBLIC,   /* those too */
    ROUTE_ANY_HOST, /* with any Host and Origin, so it must need nothing that a browser adds */
};

struct route {
    const char *path;    /* one that ends with a slash covers all that lies below it */
    const char *methods; /* as in the Allow header, with commas */

    /* Runs in a fiber of its own, and may wait. url_fields reads a query or a form. */
    void (*handle)(struct http_incoming *request);

    enum route_reach reach;
    size_t body_max;

    /* Optional, and must not wait. Whether it exists for this request, as by a setting. */
    bool (*is_served)(struct http_incoming *request);

    /* Optional. Without it every request is a stranger's: see struct http_group. */
    bool (*is_trusted)(struct http_incoming *request);
};
#define ROUTES(...) ((const struct route[]){__VA_ARGS__, {0}})

/* The first that covers the request and exists for it, or NULL. */
const struct route *route_find(struct http_incoming *request);

/* Makes the checks, and runs the handler. */
void route_serve(const struct route *route, struct http_incoming *request);

/* Whether it names a host other than this machine, or shows that a proxy has passed it on. */
bool route_is_public(struct http_incoming *request);

/* An answer that no cache keeps. */
void route_reply_json(struct http_incoming *request, unsigned status, const cJSON *body);

/* Refuses someone who has not shown who they are, and counts that in the audit trail. */
void route_turn_away(struct http_incoming *request, unsigned status, const char *reason);

#define ROUTE_FOREIGN_MESSAGE                                                                      \
    "this Host or Origin is not allowed; the owner can add it to ALLOWED_HOSTS"
