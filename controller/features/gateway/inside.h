/*
 * Serves MCP_GATEWAY_URL. The agent hands each connection over as it is, and HTTP is spoken here,
 * where the workspace is known from the channel that it came on and not from anything it says.
 */
#pragma once

#include "lib/mcp/mcp.h"

/* berth/gateway, which an agent opens: the stream then carries one HTTP connection. */
int inside_handle(struct mcp_request *request, struct error *err);
