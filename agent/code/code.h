/* The tools of code sessions. They answer in text blocks and not in JSON. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool execute_code_tool, validate_code_tool, reset_session_tool;
