/* The MCP server that a workstation sees: its workspace's servers, and none of Berth's own tools.
 */
#pragma once

#include "lib/mcp/mcp.h"

/* Its context is a struct principal, confined to the workspace by id. */
extern const struct mcp_server endpoint_server;

/* What a legacy client's GET stands for: a request that waits for notices. */
#define ENDPOINT_LISTEN_METHOD "berth/notices"

/* Takes a client's response to a question from one of the workspace's servers. */
void endpoint_take_answer(const char *workspace_id, struct slice response);
