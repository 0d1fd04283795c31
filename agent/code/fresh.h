/* berth/output: which files under /output the controller has yet to hand over to the owner. */
#pragma once

#include "lib/mcp/mcp.h"

/* Answers {paths, many}: paths from /output, or that there are too many. Each is told once. */
int fresh_handle(struct mcp_request *request, struct error *err);

/* Adds TOOL_FRESH_KEY to a tool's result if asked to, which mostly saves asking the above. */
void fresh_mark_result(struct mcp_request *request);
