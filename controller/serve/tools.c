#include "controller/serve/tools.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/base/settings_live.h"
#include "controller/features/doctor/doctor.h"
#include "controller/features/gateway/owner.h"
#include "controller/features/gateway/tools.h"
#include "controller/features/git/tools.h"
#include "controller/features/history/history.h"
#include "controller/features/metrics/metrics.h"
#include "controller/features/ports/tools.h"
#include "controller/features/tasks/task.h"
#include "controller/features/transfer/tools.h"
#include "controller/serve/agent_tools.h"
#include "controller/serve/daemon.h"
#include "controller/serve/host_job.h"
#include "controller/serve/router.h"
#include "controller/workspace/admin.h"
#include "controller/workspace/images.h"
#include "controller/workspace/tools.h"

#include <assert.h>

#define TOOLS_MAX 128

/* In the order in which they are listed, before the agent's. Each stands beside its handler. */
static const struct tool *const own_tools[] = {
    &workspace_create_tool,
    &workspace_list_tool,
    &workspace_status_tool,
    &workspace_recreate_runtime_tool,
    &workspace_stop_tool,
    &workspace_destroy_tool,
    &workspace_history_tool,
    &image_list_tool,
    &port_expose_tool,
    &port_close_tool,
    &sandbox_expose_tool,
    &file_export_tool,
    &file_import_tool,
    &task_run_tool,
    &gateway_find_tool,
    &gateway_add_tool,
    &gateway_config_set_tool,
    &gateway_tools_tool,
    &gateway_exec_tool,
    &gateway_set_tool,
    &gateway_list_tool,
    &gateway_load_tool,
    &gateway_unload_tool,
    &gateway_remove_tool,
    &gateway_deauthorize_tool,
    &gateway_secrets_tool,
    &gateway_remove_secret_tool,
    &controller_status_tool,
    &audit_query_tool,
    &admin_list_tool,
    &admin_recreate_tool,
    &admin_upgrade_tool,
    &admin_restore_tool,
    &admin_prune_tool,
    &admin_attach_tool,
    &admin_import_tool,
    &admin_ports_tool,
    &admin_doctor_tool,
    &git_fetch_tool,
    &git_push_tool,
    &admin_set_remote_tool,
};

static bool is_offered(const struct tool *tool, const struct principal *caller)
{
    if (caller->is_owner)
        return true;
    return !streq(tool->group, OWNER_GROUP) && (settings_list_has(settings.tools, "all") ||
                                                settings_list_has(settings.tools, tool->group));
}

/* Fills `table` with the tools that the caller may use, and ends it with NULL. */
static void offered_tools(const struct principal *caller, const struct tool *table[TOOLS_MAX])
{
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(own_tools); i++)
        if (is_offered(own_tools[i], caller))
            table[count++] = own_tools[i];
    for (const struct agent_tool *entry = agent_tools(); entry->tool.name; entry++) {
        assert(count + 1 < TOOLS_MAX);
        if (is_offered(&entry->tool, caller))
            table[count++] = &entry->tool;
    }
    table[count] = NULL;
}

/* NULL for one of the controller's own. */
static const struct agent_tool *as_agent_tool(const struct tool *tool)
{
    return tool->run ? NULL : CONTAINER_OF(tool, struct agent_tool, tool);
}

int tools_list(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    cJSON *list = cJSON_AddArrayToObject(result, "tools");
    const struct tool *table[TOOLS_MAX];

    settings_refresh();
    offered_tools(principal_of(request), table);
    for (const struct tool **tool = table; *tool; tool++) {
        const struct agent_tool *remote = as_agent_tool(*tool);

        if (!(*tool)->unlisted)
            cJSON_AddItemToArray(list, remote ? cJSON_Duplicate(remote->definition, true)
                                              : tool_describe(*tool, true));
    }
    json_print(&request->result, result);
    return 0;
}

/* An agent may be older than the client, so it is not sent that client's own arguments. */
static void forward(const struct agent_tool *tool, struct mcp_request *request)
{
    AUTO_BUF struct buf copy = {0};
    struct slice sent = request->params;

    request->params = tool_without_client_arguments(sent, SLICE_NONE, &copy);
    router_forward(tool, request);
    request->params = sent;
}

int tools_call(struct mcp_request *request, struct error *err)
{
    const struct tool *table[TOOLS_MAX], *tool;
    int64_t began = now_us();

    settings_refresh();
    offered_tools(principal_of(request), table);
    int r = tool_find(table, request, &tool, err);
    if (r < 0) {
        audit_record(&(struct audit_event){.who = principal_of(request)->via,
                                           .action = "tools/call",
                                           .arguments = request->params,
                                           .error = err->message,
                                           .refused = true});
        metrics_count_call("unknown", true, began);
        return r;
    }

    /* The owner's own reading is left out, or following the trail would feed it. */
    if (!streq(tool->group, OWNER_GROUP) || !(tool->hints & TOOL_READ_ONLY))
        audit_begin(request, tool, json_member(request->params, "arguments"));
    if (as_agent_tool(tool))
        forward(as_agent_tool(tool), request);
    else
        host_job_run(tool, request);
    audit_end(request, NULL);
    metrics_count_call(tool->name, tool_has_failed(request), began);
    return 0;
}

int tools_check_settings(struct error *err)
{
    AUTO_BUF struct buf groups = {0};
    const struct tool *table[TOOLS_MAX];
    struct slice entry;

    buf_puts(&groups, "all");
    offered_tools(&(struct principal){.is_owner = true}, table);
    for (const struct tool **tool = table; *tool; tool++)
        if (!streq((*tool)->group, OWNER_GROUP) &&
            !settings_list_has(buf_string(&groups), (*tool)->group))
            buf_printf(&groups, ", %s", (*tool)->group);

    for (struct slice rest = slice_of(settings.tools); slice_split(&rest, ',', &entry);) {
        AUTO_FREE char *group = slice_to_string(slice_trim(entry));

        if (!settings_list_has(buf_string(&groups), group))
            return error_set(err, EINVAL, "BERTH_TOOLS: \"%s\" is not one of: %s", group,
                             buf_string(&groups));
    }
    return 0;
}
