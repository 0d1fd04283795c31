/* The tools that manage user services. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool service_start_tool, service_stop_tool;
