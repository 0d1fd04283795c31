/* project_verify: runs a project's checks one after another, as one job. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool project_verify_tool;
