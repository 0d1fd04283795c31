/* The tools that make, describe and remove workspaces. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool workspace_create_tool, workspace_list_tool, workspace_status_tool,
    workspace_recreate_runtime_tool, workspace_stop_tool, workspace_destroy_tool;
