/* Calling a tool from a command line, as both `berth call` and `berth-agent call` do. */
#pragma once

#include "lib/cli/cli.h"
#include "lib/mcp/rpc.h"

/* Shows progress on standard error; NULL if that is not a terminal. */
const struct rpc_progress *cli_progress(void);

/* `call TOOL [JSON]` on a stream to an MCP server. JSON given as "-" is read from standard input.
 */
int cli_call_tool(const struct cli *cli, struct stream *server, struct error *err);
