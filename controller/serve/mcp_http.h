/* MCP's Streamable HTTP transport, on evhttp, for requests that have already been let in. */
#pragma once

#include "lib/mcp/mcp.h"

#include <event2/http.h>

/* The seconds for which a connection may sit idle, or refuse to take what is sent to it. */
#define HTTP_IDLE_SECONDS 120

/* What the requests of one server share. Zero the last two. */
struct mcp_endpoint {
    const struct mcp_server *server;
    void *context;
    bool ungated;       /* its evhttp has no gate: see http/gate.h */
    const char *on_get; /* optional: the request that a GET stands for, whose stream it gets */
    struct mcp_requests in_flight;
    struct fiber_group exchanges; /* stop these before freeing the evhttp */
};

/* Takes the request, and answers it from a fiber. */
void mcp_http_serve(struct mcp_endpoint *endpoint, struct evhttp_request *request);

/* Answers at once with a JSON-RPC error that has no id. */
void mcp_http_refuse(struct evhttp_request *request, int status, const char *message);

/* A request header's value, or SLICE_NONE. */
struct slice mcp_http_header(struct evhttp_request *request, const char *name);
