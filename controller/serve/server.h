/* The controller as an MCP server, and its private socket. */
#pragma once

#include "lib/cli/cli.h"
#include "lib/mcp/mcp.h"

/* What an assistant is served, over HTTP or through `berth stdio`. Its context is a struct
 * principal.
 */
extern const struct mcp_server assistant_server;

/*
 * Serves a connection to the private socket, which only the owner's processes can make. It begins
 * with berth/session, which says whether the owner or an assistant will be speaking. Fits
 * net_serve.
 */
void server_serve_private(struct stream *stream, void *unused);

/* Cancels the calls that came through `berth stdio` under this grant. */
void server_cancel_calls(const char *grant);

extern const struct cli_verb daemon_serve_verb;
