/* The tools that run commands and tend jobs. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool workspace_exec_tool, job_wait_tool, job_input_tool, job_stop_tool;

/* The limit for a command that asked for `wanted_ms` (0: nothing), under the owner's settings. */
int64_t commands_timeout(int64_t wanted_ms);
