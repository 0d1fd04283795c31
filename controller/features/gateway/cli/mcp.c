#include "controller/features/gateway/cli/mcp.h"

#include "controller/client/client.h"
#include "lib/cli/table.h"

#define OPTIONS_WORKSPACE                                                                          \
    {"sandbox", "WORKSPACE", "the workspace, if there are several", 0},                            \
    {                                                                                              \
        "workspace", "WORKSPACE", NULL, 0                                                          \
    }

int mcp_call(const struct cli *cli, const char *what, cJSON *arguments, cJSON **result,
             struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;
    AUTO_JSON cJSON *taken = arguments;

    if (!skip_prefix(what, "berth/"))
        return client_call_tool(cli, what, taken, result, err);
    return client_connect(cli, &(struct client_session){0}, &daemon, err)
               ?: rpc_call(daemon, what, taken, result, err);
}

static void summarize(cJSON *server)
{
    const char *oauth = json_get_string(json_get(server, "oauth"), "state");
    const cJSON *secrets = json_get(server, "secrets"), *each;
    const char *credentials = secrets->child ? "set" : streq(oauth, "none") ? NULL : oauth;
    AUTO_BUF struct buf names = {0};

    cJSON_ArrayForEach(each, secrets)
        if (!streq(json_as_string(each), "set"))
            credentials = "missing";
    cJSON_ArrayForEach(each, json_get(server, "attachments"))
        buf_printf(&names, "%s%s%s", names.len ? ", " : "", json_get_string(each, "workspace"),
                   streq(json_get_string(each, "state"), "not allowed") ? " (not allowed)"
                   : json_get(each, "error")                            ? " (failed)"
                                                                        : "");
    json_set_string(server, "attachedBy", json_get(server, "needsOwner") ? "owner" : "anyone");
    json_set_string(server, "credentials", credentials);
    json_set_string(server, "loaded", names.len ? buf_string(&names) : NULL);
}

static int run_list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *servers = NULL;
    cJSON *server;

    int r = mcp_call(cli, "mcp_list", MCP_NAMED(NULL), &servers, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(servers, err);
    if (!servers->child)
        return cli_printf(err, "No MCP server is registered. `berth mcp add` registers one.\n");
    cJSON_ArrayForEach(server, servers)
        summarize(server);
    return table_print(servers,
                       TABLE_COLUMNS({"NAME", "name"}, {"TRANSPORT", "transport"},
                                     {"CREDENTIALS", "credentials"}, {"ATTACHED BY", "attachedBy"},
                                     {"LOADED IN", "loaded"}, {"ENDPOINT", "endpoint"}),
                       err);
}

static const struct cli_verb list_verb = {
    .name = "ls",
    .alias = "list",
    .summary = "List the registered servers, and where each is loaded.",
    .example = "berth mcp ls",
    .run = run_list,
};

/* A row for each value, named by the way to it. */
static void flatten(cJSON *rows, const char *path, const cJSON *value)
{
    const cJSON *member;

    if (!cJSON_IsObject(value) && !(cJSON_IsArray(value) && cJSON_IsObject(value->child))) {
        JSON_SET(json_append_object(rows), {"field", json_string(path)},
                 {"value", cJSON_Duplicate(value, true)});
        return;
    }
    cJSON_ArrayForEach(member, value) {
        AUTO_FREE char *deeper =
            xasprintf("%s%s%s", path, *path && member->string ? " " : "", member->string ?: "");

        flatten(rows, deeper, member);
    }
}

static int run_inspect(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *servers = NULL, *rows = cJSON_CreateArray();

    int r = mcp_call(cli, "mcp_list", MCP_NAMED(cli->operands[0]), &servers, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(servers->child, err);
    flatten(rows, "", servers->child);
    return table_print(rows, TABLE_COLUMNS({"FIELD", "field"}, {"VALUE", "value"}), err);
}

static const struct cli_verb inspect_verb = {
    .name = "inspect",
    .operands = "NAME",
    .summary = "Show a server's templates, whether its secrets are set, and why it last failed.",
    .example = "berth mcp inspect acme",
    .run = run_inspect,
};

static int run_set(const struct cli *cli, struct error *err)
{
    const char *name = cli->operands[0];
    AUTO_JSON cJSON *server = NULL;

    if (!cli_option(cli, "dynamic") == !cli_option(cli, "no-dynamic"))
        return error_set(err, CLI_EUSAGE, "give either --dynamic or --no-dynamic");
    int r =
        mcp_call(cli, "mcp_set",
                 MCP_NAMED(name, {"dynamic", json_bool(cli_option(cli, "dynamic"))}), &server, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(server, err);
    if (json_get(server, "needsOwner"))
        return cli_printf(err, "%s serves only the workspaces that you load it in.\n", name);
    return cli_printf(err, "Assistants, and programs in any workspace, may attach %s%s.\n", name,
                      cli_option(cli, "dynamic") ? "" : " for as long as it has no credentials");
}

static const struct cli_verb set_verb = {
    .name = "set",
    .operands = "NAME",
    .summary = "Say who may attach a server that has your credentials or runs on this machine.",
    .example = "berth mcp set acme --dynamic",
    .options = CLI_OPTIONS(MCP_OPTION_DYNAMIC,
                           {"no-dynamic", NULL, "only you; what they have attached stops", 0}),
    .run = run_set,
};

static int run_load_or_unload(const struct cli *cli, struct error *err)
{
    const char *workspace = cli_option(cli, "sandbox") ?: cli_option(cli, "workspace");
    bool loads = streq(cli->verb->name, "load");
    cJSON *arguments = MCP_NAMED(cli->operands[0], {"workspace_id", json_string(workspace)},
                                 {"tools", client_list(cli, "tools")});
    AUTO_JSON cJSON *result = NULL;

    int r = mcp_call(cli, loads ? "mcp_load" : "mcp_unload", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    return cli_printf(err, "%s is %s %s.\n", cli->operands[0],
                      loads ? "loaded in" : "unloaded from", json_get_string(result, "workspace"));
}

static const struct cli_verb load_verb = {
    .name = "load",
    .operands = "NAME",
    .summary = "Let a workspace use a server.",
    .example = "berth mcp load acme --sandbox shop --tools 'search,get_*'",
    .options =
        CLI_OPTIONS(OPTIONS_WORKSPACE, {"tools", "A,B", "only these tools; * matches anything", 0}),
    .run = run_load_or_unload,
};

static const struct cli_verb unload_verb = {
    .name = "unload",
    .operands = "NAME",
    .summary = "Take a server from a workspace, ending its calls and its process.",
    .example = "berth mcp unload acme --sandbox shop",
    .options = CLI_OPTIONS(OPTIONS_WORKSPACE),
    .run = run_load_or_unload,
};

static int run_remove(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *result = NULL;
    const cJSON *secret;

    int r = mcp_call(cli, "mcp_remove", MCP_NAMED(cli->operands[0]), &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    r = cli_printf(err, "Removed %s, and detached it from every workspace.\n", cli->operands[0]);
    cJSON_ArrayForEach(secret, json_get(result, "secrets"))
        r = r
                ?: cli_printf(err, "A secret is kept. To remove it: berth secret rm %s\n",
                              json_get_string(secret, "name"));
    if (r == 0 && json_get_bool(result, "remote", false))
        r = cli_printf(err,
                       "Keys and grants at the provider remain until you revoke them there.\n");
    return r;
}

static const struct cli_verb remove_verb = {
    .name = "rm",
    .alias = "remove",
    .operands = "NAME",
    .summary = "Revoke a server: detach it everywhere, end its calls and stop its processes.",
    .example = "berth mcp rm acme",
    .run = run_remove,
};

const struct cli_verb mcp_verb = {
    .name = "mcp",
    .summary = "Give workspaces other MCP servers, without giving them the credentials.",
    .example = "berth mcp add acme --url https://mcp.acme.example/mcp",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&mcp_add_verb, &mcp_import_verb, &list_verb, &inspect_verb, &set_verb,
                       &load_verb, &unload_verb, &remove_verb, &mcp_auth_verb),
};
