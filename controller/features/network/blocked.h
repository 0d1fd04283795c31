/* What allow-lists have refused and still would: the requests that wait for the owner. */
#pragma once

#include "lib/mcp/tool.h"

/*
 * Gives [{workspace, workspaceId, target, isAddress, count, last}], the latest first. With `stored`
 * it asks no filter for its latest counts. It starts no workstation, and puts off no idle stop.
 */
extern const struct tool admin_network_blocked_tool;
