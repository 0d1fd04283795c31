#include "agent/tools.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/clients.h"
#include "agent/methods.h"
#include "agent/system/disk.h"

/* In the order in which they are listed. Each descriptor stands beside its handler. */
static const struct tool *const tools[] = {
    &workspace_exec_tool,
    &job_wait_tool,
    &job_input_tool,
    &job_stop_tool,
    &service_start_tool,
    &service_stop_tool,
    &file_read_tool,
    &file_write_tool,
    &file_edit_tool,
    &file_apply_patch_tool,
    &file_list_tool,
    &file_search_tool,
    &git_diff_tool,
    &git_commit_tool,
    &project_verify_tool,
    &execute_code_tool,
    &validate_code_tool,
    &reset_session_tool,
    NULL,
};

int tools_list(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    cJSON *list = cJSON_AddArrayToObject(result, "tools");

    for (const struct tool *const *tool = tools; *tool; tool++)
        if (!(*tool)->unlisted)
            cJSON_AddItemToArray(list, tool_describe(*tool, false));
    json_print(&request->result, result);
    return 0;
}

int tools_call(struct mcp_request *request, struct error *err)
{
    const struct tool *tool;
    struct client_call call;

    int r = tool_find(tools, request, &tool, err);
    if (r < 0)
        return r;
    clients_begin_call(&call, request);
    disk_await_room();
    checkpoints_run_tool(tool, request);
    clients_end_call(&call);
    fresh_mark_result(request);
    return 0;
}

cJSON *tools_catalog(void)
{
    cJSON *catalog = cJSON_CreateArray();

    for (const struct tool *const *tool = tools; *tool; tool++) {
        cJSON *entry = json_append_object(catalog);

        json_set_string(entry, "group", (*tool)->group);
        json_set_bool(entry, "unlisted", (*tool)->unlisted);
        json_set_int(entry, "since", (*tool)->since);
        json_set(entry, "tool", tool_describe(*tool, true));
        cJSON *newer = cJSON_AddObjectToObject(entry, "newerParams");
        for (const struct param *param = (*tool)->params; param && param->name; param++)
            if (param->since)
                json_set_int(newer, param->name, param->since);
    }
    return catalog;
}
