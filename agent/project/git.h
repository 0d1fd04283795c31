/* Git in the workspace, as far as it needs no remote. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool git_diff_tool, git_commit_tool;

/* The `git` part of the status. It takes a few seconds at most, and never fails. */
cJSON *git_status(void);
