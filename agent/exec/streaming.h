/* berth/exec and berth/logs: the agent's side of lib/protocol/attach.h. */
#pragma once

#include "lib/mcp/mcp.h"

int streaming_handle_exec(struct mcp_request *request, struct error *err);
int streaming_handle_logs(struct mcp_request *request, struct error *err);
