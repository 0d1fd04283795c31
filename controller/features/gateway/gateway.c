#include "controller/features/gateway/gateway.h"

#include "controller/base/settings.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/workspace/workspace.h"

struct gateway_settings gateway_settings;

static int start(struct error *err)
{
    return mode_load(err) ?: registry_load(err) ?: attachments_load(err);
}

static void stop(void)
{
    attachments_unload();
    registry_unload();
}

static void stop_servers(struct workspace *workspace)
{
    attachments_stop(workspace->record.id);
}

/* clang-format off */
static const struct setting gateway_table[] = {
    {"BERTH_STATIC_MCP", SETTING_LIST, &gateway_settings.static_mcp,
     .help = "the only MCP servers of new workspaces, or none; if unset, an assistant may add any",
     .flags = SETTING_LIVE},
    {"BERTH_MCP_PREFIX_NAMES", SETTING_BOOL, &gateway_settings.prefix_names, "false",
     .help = "whether every attached tool is named SERVER__TOOL, and not only those that collide"},
    {0},
};
/* clang-format on */

const struct feature gateway_feature = {
    .name = "gateway",
    .tools = gateway_tools,
    .verbs = CLI_VERBS(&mcp_verb, &gateway_process_verb),
    .settings = gateway_table,
    .owner_methods = METHODS({"berth/register", gateway_handle_credentials, 0},
                             {"berth/secret", gateway_handle_credentials, 0},
                             {"berth/authorize", gateway_handle_credentials, 0}),
    .outward_methods = METHODS({"berth/gateway", inside_handle, MCP_TAKES_STREAM}),
    .migrations = MIGRATIONS(
        "CREATE TABLE IF NOT EXISTS mcp_servers (name TEXT PRIMARY KEY, spec TEXT NOT NULL);"
        "CREATE TABLE IF NOT EXISTS mcp_attachments ("
        "  workspace_id TEXT NOT NULL, server TEXT NOT NULL, loaded INTEGER NOT NULL,"
        "  tools TEXT, config TEXT, PRIMARY KEY (workspace_id, server));"
        "CREATE TABLE mcp_static (workspace_id TEXT PRIMARY KEY, servers TEXT NOT NULL);"
        "INSERT INTO mcp_static SELECT id, static_mcp FROM workspaces WHERE static_mcp NOT NULL;"
        "ALTER TABLE workspaces DROP COLUMN static_mcp"),
    .part_size = sizeof(struct gateway_part),
    .free_part = free_pointer, /* its first member */
    .start = start,
    .stop = stop,
    .create_params = PARAMS(
        {"static_mcp", PARAM_STRINGS, .description = "Its only MCP servers; turns mcp-add off."}),
    .create_options = CLI_OPTIONS({"static-mcp", "A,B", "its only MCP servers, or none", 0}),
    .plan = mode_plan,
    .created = mode_record,
    .describe_for_copy = mode_describe_for_copy,
    .copied = mode_copied,
    .stopped = stop_servers,
    .describe = mode_describe,
};
