#include "controller/serve/tools.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/serve/agent_tools.h"
#include "controller/serve/clients.h"
#include "controller/serve/host_job.h"
#include "controller/serve/router.h"
#include "controller/workspace/status.h"

#define TOOLS_MAX 128

/* In the order in which they are listed. */
static const struct tool *const *all_tools(void)
{
    static const struct tool *tools[TOOLS_MAX];

    if (*tools)
        return tools;
    ENTRIES_APPEND(tools, workspace_tools());
    ENTRIES_APPEND(tools, owner_tools);
    ENTRIES_APPEND(tools, client_tools);
    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(tools, feature->tools);
    for (const struct agent_tool *entry = agent_tools(); entry->tool.name; entry++)
        ENTRIES_APPEND(tools, TOOLS(&entry->tool));
    return tools;
}

/* Fills `table` with the tools that the principal sees, and ends it with NULL. */
static void offered_tools(const struct principal *principal, const struct tool *table[TOOLS_MAX])
{
    for (const struct tool *const *tool = all_tools(); *tool; tool++)
        if (principal_sees_tool(principal, *tool))
            *table++ = *tool;
    *table = NULL;
}

/* For one with no handler here. */
static const struct agent_tool *as_agent_tool(const struct tool *tool)
{
    return CONTAINER_OF(tool, struct agent_tool, tool);
}

int tools_list(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *result = cJSON_CreateObject();
    cJSON *list = cJSON_AddArrayToObject(result, "tools");
    const struct tool *table[TOOLS_MAX];

    settings_refresh();
    FEATURES_TELL(requested, principal_of(request));
    offered_tools(principal_of(request), table);
    for (const struct tool **tool = table; *tool; tool++)
        if (!(*tool)->unlisted && principal_is_offered(principal_of(request), *tool))
            cJSON_AddItemToArray(
                list, (*tool)->run ? tool_describe(*tool, true)
                                   : cJSON_Duplicate(as_agent_tool(*tool)->definition, true));
    json_print(&request->result, result);
    return 0;
}

/* Here, and not in each tool that takes an image, so that none can forget it. */
static int check_image(const struct mcp_request *request, struct error *err)
{
    struct slice given = json_member(json_member(request->params, "arguments"), "image");
    char image[MCP_NAME_MAX] = "";

    if (!given.len || json_kind(given) == JSON_NULL || json_string_is(given, ""))
        return 0;
    json_copy_string(given, image, sizeof(image));
    return principal_check_image(principal_of(request), image, err);
}

/* The owner's own reading is left out, or following the trail would feed it. */
static bool is_audited(const struct principal *principal, const struct tool *tool)
{
    return !(tool->hints & TOOL_READ_ONLY) || !(tool->access == TOOL_FOR_OWNER || principal->polls);
}

int tools_call(struct mcp_request *request, struct error *err)
{
    const struct tool *table[TOOLS_MAX], *tool;
    int64_t began = now_us();

    settings_refresh();
    FEATURES_TELL(requested, principal_of(request));
    if (audit_admit(request, err) < 0) {
        tool_refuse(request, err->message);
        return 0;
    }
    offered_tools(principal_of(request), table);
    int r = tool_find(table, request, &tool, err);
    if (r < 0) {
        audit_record(&(struct audit_event){.who = principal_of(request)->via,
                                           .client = principal_of(request)->client,
                                           .action = "tools/call",
                                           .arguments = request->params,
                                           .error = err->message,
                                           .refused = true});
        FEATURES_TELL(call_ended, "unknown", true, began);
        return r;
    }

    if (is_audited(principal_of(request), tool))
        audit_begin(request, tool, json_member(request->params, "arguments"));
    r = principal_check_tool(principal_of(request), tool, err) ?: check_image(request, err);
    if (r == 0)
        r = tool->run ? host_job_run(tool, request, err)
                      : router_forward(as_agent_tool(tool), request, err);
    if (principal_check_not_revoked(principal_of(request), err) < 0 || r < 0)
        tool_refuse(request, err->message);
    audit_end(request, NULL);
    FEATURES_TELL(call_ended, tool->name, tool_has_failed(request), began);
    return 0;
}

int tools_check_settings(struct error *err)
{
    AUTO_BUF struct buf groups = {0};
    struct slice entry;

    buf_puts(&groups, "all");
    for (const struct tool *const *tool = all_tools(); *tool; tool++)
        if ((*tool)->group && !settings_list_has(buf_string(&groups), (*tool)->group))
            buf_printf(&groups, ", %s", (*tool)->group);

    for (struct slice rest = slice_of(settings.tools); slice_split(&rest, ',', &entry);) {
        AUTO_FREE char *group = slice_to_string(slice_trim(entry));

        if (!settings_list_has(buf_string(&groups), group))
            return error_set(err, EINVAL, "BERTH_TOOLS: \"%s\" is not one of: %s", group,
                             buf_string(&groups));
    }
    return 0;
}

void tools_reply_status(struct call *call, struct workspace *workspace)
{
    host_jobs_describe(principal_of(call->request), call->result);
    status_describe(workspace, call->result);
}

void tools_reply_recreated(struct call *call, struct workspace *workspace)
{
    AUTO_FREE char *change = TAKE_PTR(workspace->notice);

    tools_reply_status(call, workspace);
    if (change)
        json_set_string(json_get(call->result, "workspace"), "system", change);
}
