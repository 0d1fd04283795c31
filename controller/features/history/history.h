/* Reading the audit trail: workspace_history for assistants, and the query behind `berth audit`. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool workspace_history_tool, audit_query_tool;
