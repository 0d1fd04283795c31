/* `berth run`: an assistant inside a folder's workspace. All of it happens on the command line. */
#include "controller/client/client.h"
#include "controller/features/run/assistant.h"
#include "controller/features/run/keys.h"
#include "controller/features/run/launch.h"
#include "controller/workspace/workspace.h"
#include "lib/base/log.h"

extern const struct feature run_feature;

static cJSON *new_create_arguments(const struct cli *cli)
{
    cJSON *arguments = JSON_OF({"static_mcp", client_list(cli, "static-mcp")});

    for (const char *const *name = CHOICES("image", "profile", "network"); *name; name++)
        if (cli_option(cli, *name))
            json_set_string(arguments, *name, cli_option(cli, *name));
    return arguments;
}

/* Asking for a workspace that exists is refused if it is not as the arguments say. */
static int check_existing(const struct cli *cli, const struct folder_workspace *workspace,
                          cJSON *arguments, struct error *err)
{
    if (cli_option(cli, "include"))
        return error_set(err, EEXIST, "%s has the folder already; run `berth sync --include %s`",
                         workspace->name, cli_option(cli, "include"));
    cJSON_DeleteItemFromObjectCaseSensitive(arguments, "network");
    if (!arguments->child)
        return 0;
    json_set_string(arguments, "name", workspace->name);
    return client_call_tool(cli, cli_option(cli, "profile") ? "admin_create" : "workspace_create",
                            arguments, NULL, err);
}

/* Takes `arguments`. */
static int call_on(const struct cli *cli, const struct folder_workspace *workspace,
                   const char *tool, cJSON *arguments, cJSON **result, struct error *err)
{
    AUTO_JSON cJSON *all = JSON_SET(arguments, {"workspace_id", json_string(workspace->id)});

    return client_call_tool(cli, tool, all, result, err);
}

static int allow_hosts(const struct cli *cli, const cJSON *assistant,
                       const struct folder_workspace *workspace, struct error *err)
{
    cJSON *targets = cJSON_Duplicate(json_get(assistant, "hosts"), true) ?: cJSON_CreateArray();
    AUTO_FREE char *host = keys_host(assistant);
    AUTO_JSON cJSON *result = NULL;

    json_append_string(targets, "packages");
    if (host)
        json_append_string(targets, host);
    int r = call_on(cli, workspace, "admin_network", JSON_OF({"allow", targets}), &result, err);
    if (json_get_string(result, "note"))
        log_line("%s", json_get_string(result, "note"));
    return r;
}

/* Unless it is asked for again, what the owner has since taken off an allow-list stays off. */
static int arrange_network(const struct cli *cli, const cJSON *assistant,
                           const struct folder_workspace *workspace, struct error *err)
{
    const char *wanted = cli_option(cli, "network");
    AUTO_JSON cJSON *present = NULL;

    if (!wanted && !workspace->is_new)
        return 0;
    int r = call_on(cli, workspace, "admin_network", cJSON_CreateObject(), &present, err);
    const char *network = json_get_string(present, "network");
    if (r == 0 && wanted && !streq(wanted, network)) {
        log_line("Restarting %s, to change its network.", workspace->name);
        r = call_on(cli, workspace, "admin_set", JSON_OF({"network", json_string(wanted)}), NULL,
                    err);
        if (r < 0)
            return error_wrap(err, r, "`berth workspace set %s --network %s` failed",
                              workspace->name, wanted);
    }
    return r == 0 && streq(wanted ?: network, "allowlist")
               ? allow_hosts(cli, assistant, workspace, err)
               : r;
}

/* For ./berth, which must know what to show to this program in its container. */
static int print_needs(const struct cli *cli, const cJSON *assistant, const char *folder,
                       struct error *err)
{
    AUTO_JSON cJSON *names =
        cJSON_Duplicate(json_get(assistant, "keys"), true) ?: cJSON_CreateArray();
    const cJSON *name;
    int r = 0;

    if (streq(cli_option(cli, "print"), "folder"))
        return cli_printf(err, "%s\n", folder ?: ".");
    launch_list_variables(assistant, names);
    cJSON_ArrayForEach(name, names)
        r = r ?: cli_printf(err, "%s\n", name->valuestring);
    return r;
}

static int work_in(const struct cli *cli, const struct folder_workspace *workspace,
                   struct launch *launch, struct error *err)
{
    struct error why;

    int r = arrange_network(cli, launch->assistant, workspace, err)
                ?: keys_provide(cli, launch->assistant, workspace, &launch->key, err);
    if ((r = r ?: launch_assistant(cli, workspace, launch, err)) < 0)
        return r;
    if (launch->is_detached)
        log_line("It is still running in %s, and the same command goes back to it.",
                 workspace->name);
    else if (folders_print_summary(cli, workspace->id, &why) < 0)
        log_line("There is no summary of the changes: %s", why.message);
    return r;
}

/* A mistake in the env file is the controller's to judge, as it is for any other verb. */
static int load_assistant(const struct cli *cli, cJSON **assistant, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;

    return client_connect(cli, &(struct client_session){0}, &daemon, err)
               ?: assistant_load(cli->operands[0], assistant, err);
}

/* How many operands come before the assistant's arguments. */
static int count_own_operands(const struct cli *cli)
{
    int count = 1;

    while (count < cli->operand_count && cli->operands[count] != cli_option(cli, "--"))
        count++;
    return count;
}

static int run_run(const struct cli *cli, struct error *err)
{
    int own = count_own_operands(cli);
    AUTO_JSON cJSON *assistant = NULL, *arguments = new_create_arguments(cli);
    const char *typed = own > 1 ? cli->operands[1] : NULL;
    const char *resolved = cli_option(cli, "folder"); /* by ./berth, whose container has no links */
    struct folder_request request = {resolved ?: typed, cli_option(cli, "name"), arguments};
    AUTO_FOLDER_WORKSPACE struct folder_workspace workspace = {0};

    if (own > 2)
        return error_set(err, CLI_EUSAGE, "unexpected \"%s\"; the assistant's arguments follow --",
                         cli->operands[2]);
    int r = load_assistant(cli, &assistant, err);
    if (r == 0 && cli_option(cli, "print"))
        return print_needs(cli, assistant, request.folder, err);
    r = r ?: keys_check(assistant, err) ?: folders_find_or_make(cli, &request, &workspace, err);
    if (r == 0 && !workspace.is_new)
        r = check_existing(cli, &workspace, arguments, err);
    return r
               ?: work_in(cli, &workspace,
                          &(struct launch){assistant, .arguments = cli->operands + own}, err);
}

static const struct cli_verb run_verb = {
    .name = "run",
    .operands = "claude|codex|gemini|shell [FOLDER] [-- ARGUMENT...]",
    .summary =
        "Run an assistant inside a workspace that has a copy of a folder, and not your keys.\n"
        "It outlasts the terminal, and the same command goes back to it.",
    .example = "berth run claude ~/src/shop -- --model opus",
    .options = CLI_OPTIONS(
        {"name", "WORKSPACE", "use or make this workspace, to run several on one folder", 0},
        {"network", "NETWORK", "allowlist: only the assistant's hosts and `packages`", 0},
        {"static-mcp", "A,B", "a new workspace's only MCP servers, or none", 0},
        {"include", "PATH", "also copy this ignored path or key in; may be repeated", 0},
        {"image", "IMAGE", "a new workspace's image, if not BERTH_IMAGE", 0},
        {"profile", "PROFILE", "a new workspace's profile", 0}, {"print", "WHAT", NULL, 0},
        {"folder", "FOLDER", NULL, 0}),
    .run = run_run,
};

static void forget(struct workspace *workspace)
{
    keys_forget(workspace->record.id);
}

const struct feature run_feature = {
    .name = "run",
    .verbs = CLI_VERBS(&run_verb),
    .pruned = forget,
};
