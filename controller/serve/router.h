/* Carries a call of an agent's tool to the right workstation, and its result back, unchanged. */
#pragma once

#include "controller/serve/agent_tools.h"

/* Answers a tools/call, unless it fails. */
int router_forward(const struct agent_tool *tool, struct mcp_request *request, struct error *err);

/* berth/open, for the owner's CLI: joins the connection to a stream method of a workspace's agent.
 */
int router_open_stream(struct mcp_request *request, struct error *err);
