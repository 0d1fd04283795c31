#include "controller/features/dashboard/calls.h"

#include "controller/base/settings.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/router.h"
#include "controller/serve/tools.h"

static const struct operation {
    const char *tool;
    const char *arguments; /* the only ones that it may be given; NULL for any */
} operations[] = {
    {"admin_list", NULL},
    {"admin_start", NULL},
    {"workspace_stop", NULL},
    {"workspace_create", "name,fork_of"},
    {"workspace_destroy", NULL},
    {"admin_restore", "workspace_id,name"},
    {"audit_query", NULL},
    {"workspace_changes", NULL},
    {"workspace_undo", NULL},
    {"job_stop", NULL},
    {"file_export", NULL},
    {"admin_network_blocked", NULL},
    {"admin_network", "workspace_id,allow"},
    {"admin_token_list", NULL},
    {"admin_token_remove", NULL},
};

static bool takes(const struct operation *operation, struct slice arguments)
{
    char name[MCP_NAME_MAX];
    struct slice key, value;

    if (!operation->arguments)
        return true;
    if (json_kind(arguments) != JSON_OBJECT)
        return false;
    while (json_next(&arguments, &key, &value))
        if (!json_copy_string(key, name, sizeof(name)) ||
            !settings_list_has(operation->arguments, name))
            return false;
    return true;
}

static int refuse(struct mcp_request *request, struct error *err)
{
    return mcp_fail(request, MCP_INVALID_PARAMS, err,
                    "the dashboard cannot do that; use the command line");
}

static int call_tool(struct mcp_request *request, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (json_string_is(json_member(request->params, "name"), operations[i].tool) &&
            takes(&operations[i], json_member(request->params, "arguments")))
            return tools_call(request, err);
    return refuse(request, err);
}

static int open_stream(struct mcp_request *request, struct error *err)
{
    struct slice method = json_member(request->params, "method");

    if (!json_string_is(method, "berth/exec") && !json_string_is(method, "berth/logs"))
        return refuse(request, err);
    return router_open_stream(request, err);
}

const struct mcp_server calls_server = {
    .name = "berth",
    .capabilities = "{\"tools\":{}}",
    .methods = METHODS({"tools/call", call_tool, 0}, {"berth/open", open_stream, MCP_TAKES_STREAM}),
};

void calls_serve(struct http_incoming *request)
{
    static struct mcp_endpoint endpoint = {.server = &calls_server};

    mcp_http_serve(&endpoint, &CALLS_PRINCIPAL, request);
}
