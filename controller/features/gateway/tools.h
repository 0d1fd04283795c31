/* The mcp-* tools: the same inside a workstation, where the workspace is implied, and outside. */
#pragma once

#include "controller/base/feature.h"
#include "lib/mcp/tool.h"

extern const struct tool gateway_find_tool, gateway_add_tool, gateway_config_set_tool,
    gateway_tools_tool, gateway_exec_tool;

/* Those that a workspace's mode offers, ending with NULL. */
const struct tool *const *gateway_tools_for(const struct workspace *workspace);

/* In any mode; or NULL. */
const struct tool *gateway_tool_named(const char *name);
