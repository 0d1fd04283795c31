/* The tools that reach a workspace's remote. git_diff and git_commit are the agent's. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool git_fetch_tool, git_push_tool, admin_set_remote_tool;
