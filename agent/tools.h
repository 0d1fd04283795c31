/* The table of every tool that acts inside a workstation. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool workspace_exec_tool, job_wait_tool, job_input_tool, job_stop_tool;
extern const struct tool service_start_tool, service_stop_tool;
extern const struct tool file_read_tool, file_write_tool, file_edit_tool, file_apply_patch_tool,
    file_list_tool, file_search_tool;
extern const struct tool git_diff_tool, git_commit_tool, project_verify_tool;
extern const struct tool execute_code_tool, validate_code_tool, reset_session_tool;

int tools_list(struct mcp_request *request, struct error *err);
int tools_call(struct mcp_request *request, struct error *err);

/* The whole table, with each tool's group, for building into the controller. */
cJSON *tools_catalog(void);
