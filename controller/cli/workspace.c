/* `berth workspace`. Each option becomes the tool's argument of the same name. */
#include "controller/base/feature.h"
#include "controller/cli/verbs.h"
#include "controller/client/report.h"
#include "lib/base/fs.h"
#include "lib/cli/table.h"

#define TOKEN_FILE_MAX 512
#define CREATE_OPTIONS_MAX 32

static int run_list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_arguments(cli), *list = NULL;

    return client_call_tool(cli, "admin_list", arguments, &list, err)
               ?: table_print_or_json(cli, list,
                                      TABLE_COLUMNS({"NAME", "name"}, {"ID", "id"},
                                                    {"STATE", "state"}, {"IMAGE", "image"},
                                                    {"UPDATED", "updated_at"}),
                                      err);
}

static const struct cli_verb list_verb = {
    .name = "list",
    .alias = "ls",
    .summary = "List the workspaces.",
    .example = "berth workspace list --all",
    .options =
        CLI_OPTIONS({"all", NULL, "include destroyed ones, which can still be restored", 'a'}),
    .run = run_list,
};

static cJSON *option_as_list(const struct cli *cli, const char *argument)
{
    AUTO_FREE char *option = xstrdup(argument);

    for (char *underscore = option; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return client_list(cli, option);
}

static int run_create(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "name");

    FOR_EACH_FEATURE(feature)
        for (const struct param *param = feature->create_params; param && param->name; param++)
            if (param->type == PARAM_STRINGS && json_get(arguments, param->name))
                json_set(arguments, param->name, option_as_list(cli, param->name));

    /* No tool of an assistant's has every profile among its choices. */
    const char *tool = cli_option(cli, "profile") ? "admin_create" : "workspace_create";
    int r = FEATURES_ASK(create_from_cli, cli, tool, arguments, err);
    return r ? MIN(r, 0) : client_call_and_name(cli, tool, TAKE_PTR(arguments), err);
}

/* The features add theirs. */
static struct cli_option create_options[CREATE_OPTIONS_MAX] = {
    {"image", "IMAGE", "any Linux image, if not BERTH_IMAGE", 0},
    {"profile", "PROFILE", "workstation, hardened, or privileged (no boundary)", 0},
    {"network", "NETWORK", "bridge, allowlist or none", 0},
    {"memory", "SIZE", "a limit below BERTH_MEMORY", 0},
    {"cpus", "NUMBER", "a limit below BERTH_CPUS", 0},
};

static const struct cli_verb create_verb = {
    .name = "create",
    .operands = "[NAME]",
    .summary = "Create a workspace and start it.",
    .example = "berth workspace create shop --memory 2g",
    .options = create_options,
    .run = run_create,
};

static int call_and_say(const struct cli *cli, const char *tool, const char *done,
                        const char *outlook, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "workspace_id"), *result = NULL;

    int r = client_call_tool(cli, tool, arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);

    const char *notice = json_get_string(result, "notice");
    const char *warning = json_get_string(result, "warning");
    if (warning)
        return cli_printf(err, "%s But %s.\n", done, warning);
    return cli_printf(err, "%s %s\n", done, notice ?: outlook);
}

static int run_start(const struct cli *cli, struct error *err)
{
    return call_and_say(cli, "admin_start", "Started.", "Its services run again.", err);
}

static const struct cli_verb start_workspace_verb = {
    .name = "start",
    .operands = "[WORKSPACE]",
    .summary = "Start a workstation now, as any call that needs it would.",
    .example = "berth workspace start shop",
    .run = run_start,
};

static int run_stop(const struct cli *cli, struct error *err)
{
    return call_and_say(cli, "workspace_stop", "Stopped.", "The next call starts it again.", err);
}

static const struct cli_verb stop_workspace_verb = {
    .name = "stop",
    .operands = "[WORKSPACE]",
    .summary = "Shut a workstation down, and keep its files.",
    .example = "berth workspace stop shop",
    .run = run_stop,
};

static int run_destroy(const struct cli *cli, struct error *err)
{
    return call_and_say(cli, "workspace_destroy", "Destroyed.",
                        "`berth workspace restore` brings its files back until they are "
                        "pruned.",
                        err);
}

static const struct cli_verb destroy_verb = {
    .name = "destroy",
    .alias = "rm",
    .operands = "WORKSPACE",
    .summary = "Remove a workspace's runtime. Its files stay until they are pruned.",
    .example = "berth workspace destroy shop",
    .run = run_destroy,
};

#define OPTION_MAKE_MISSING                                                                        \
    {                                                                                              \
        "make-missing", NULL, "put an empty folder in the place of one that is missing", 0         \
    }

static int run_restore(const struct cli *cli, struct error *err)
{
    return client_call_and_name(cli, "admin_restore", client_with_operand(cli, "workspace_id"),
                                err);
}

static const struct cli_verb restore_verb = {
    .name = "restore",
    .operands = "WORKSPACE",
    .summary = "Bring a destroyed workspace back, with its files.",
    .example = "berth workspace restore shop --name old-shop",
    .options = CLI_OPTIONS({"name", "NAME", "another name, if its own has been taken", 0},
                           OPTION_MAKE_MISSING),
    .run = run_restore,
};

#define OPTION_FORCE                                                                               \
    {                                                                                              \
        "force", NULL, "go ahead although jobs are running", 'f'                                   \
    }
#define OPTION_DRY_RUN                                                                             \
    {                                                                                              \
        "dry-run", NULL, "only say what would be done", 'n'                                        \
    }

static int run_recreate(const struct cli *cli, struct error *err)
{
    return client_call_and_name(cli, "admin_recreate", client_with_operand(cli, "workspace_id"),
                                err);
}

static const struct cli_verb recreate_verb = {
    .name = "recreate",
    .operands = "[WORKSPACE]",
    .summary = "Give a workspace a fresh system on the current image, and keep its three folders.\n"
               "The old system is set aside until it is pruned.",
    .example = "berth workspace recreate shop --image debian:13",
    .options = CLI_OPTIONS(
        {"image", "IMAGE", "change to this image", 0},
        {"profile", "PROFILE", "change to workstation, hardened or privileged", 0}, OPTION_FORCE,
        OPTION_MAKE_MISSING, {"move", NULL, "take it over from an engine that is gone", 0}),
    .run = run_recreate,
};

static int run_set(const struct cli *cli, struct error *err)
{
    return client_call_and_name(cli, "admin_set", client_with_operand(cli, "workspace_id"), err);
}

static const struct cli_verb set_verb = {
    .name = "set",
    .operands = "WORKSPACE",
    .summary = "Change a workspace's profile or network. It restarts, and keeps its system.",
    .example = "berth workspace set shop --network none",
    .options =
        CLI_OPTIONS({"profile", "PROFILE", "workstation, hardened, or privileged (no boundary)", 0},
                    {"network", "NETWORK", "bridge, allowlist or none", 0}, OPTION_FORCE),
    .run = run_set,
};

static int run_upgrade(const struct cli *cli, struct error *err)
{
    return client_call_and_report(cli, "admin_upgrade", client_with_operand(cli, "workspace_id"),
                                  "There is nothing to upgrade.", err);
}

static const struct cli_verb upgrade_verb = {
    .name = "upgrade",
    .operands = "[WORKSPACE]",
    .summary = "Give every workspace, or one, the current init and agent. Each keeps its system "
               "and image.\n"
               "A workspace whose new runtime does not start keeps its old one.",
    .example = "berth setup && berth workspace upgrade",
    .options = CLI_OPTIONS(OPTION_DRY_RUN, OPTION_FORCE),
    .run = run_upgrade,
};

static int run_prune(const struct cli *cli, struct error *err)
{
    return client_call_and_report(cli, "admin_prune", client_arguments(cli),
                                  "No destroyed workspace or old system is that old.", err);
}

static const struct cli_verb prune_verb = {
    .name = "prune",
    .summary = "Delete destroyed workspaces, and systems that were set aside, for good.",
    .example = "berth workspace prune --older-than 7d --dry-run",
    .options =
        CLI_OPTIONS({"older-than", "AGE", "destroyed or set aside at least this long ago (30d)", 0},
                    OPTION_DRY_RUN),
    .run = run_prune,
};

static int run_attach(const struct cli *cli, struct error *err)
{
    const char *token_file = cli_option(cli, "token-file");
    AUTO_BUF struct buf token = BUF_LIMITED(TOKEN_FILE_MAX);

    int r = token_file ? fs_read(token_file, &token, err) : 0;
    if (r < 0)
        return r;

    cJSON *arguments = cJSON_CreateObject();
    json_set_string(arguments, "endpoint", cli->operands[0]);
    json_set_string(arguments, "name", cli_option(cli, "name") ?: "attached");
    json_set_text(arguments, "token", slice_trim(buf_slice(&token)));
    return client_call_and_name(cli, "admin_attach", arguments, err);
}

static const struct cli_verb attach_verb = {
    .name = "attach",
    .operands = "vsock:CID:PORT|unix:PATH",
    .summary = "Make a workspace of a machine whose agent is already running.",
    .example = "berth workspace attach vsock:3:1024 --name vm --token-file vm.token",
    .options = CLI_OPTIONS({"name", "NAME", "its name, if not \"attached\"", 0},
                           {"token-file", "FILE", "the token that its agent was given", 0}),
    .run = run_attach,
};

const struct cli_verb *workspace_verb(void)
{
    static const struct cli_verb *verbs[VERBS_MAX] = {
        &list_verb,    &create_verb,  &start_workspace_verb, &stop_workspace_verb,
        &destroy_verb, &restore_verb, &recreate_verb,        &set_verb,
        &upgrade_verb, &prune_verb,   &attach_verb};
    static const struct cli_option options[] = {CLI_OPTION_JSON, {0}};
    static const struct cli_verb group = {
        .name = "workspace",
        .alias = "sandbox",
        .summary = "Create, list, upgrade and remove workspaces.",
        .example = "berth workspace list",
        .options = options,
        .verbs = verbs,
    };

    FOR_EACH_FEATURE(feature) {
        ENTRIES_APPEND(verbs, feature->workspace_verbs);
        ENTRIES_APPEND(create_options, feature->create_options);
    }
    return &group;
}
