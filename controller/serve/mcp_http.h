/* MCP's Streamable HTTP transport, for requests that have already been let in. */
#pragma once

#include "controller/auth/principal.h"
#include "controller/serve/http.h"

/* What the requests of one server share. Zero the last two. */
struct mcp_endpoint {
    const struct mcp_server *server;
    const char *on_get; /* optional: the request that a GET stands for, whose stream it gets */
    struct mcp_requests in_flight;
    size_t count;
};

/* Carries the request out, and answers it. */
void mcp_http_serve(struct mcp_endpoint *endpoint, struct principal *principal,
                    struct http_incoming *request);

/* Answers with a JSON-RPC error that has no id. */
void mcp_http_refuse(struct http_incoming *request, unsigned status, const char *message);
