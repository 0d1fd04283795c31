/* The tools that expose and close ports. `berth ports` calls these too. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool port_expose_tool, port_close_tool, sandbox_expose_tool, admin_ports_tool;
