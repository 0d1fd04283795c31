/*
 * `berth secret`. A value is never an argument, which the shell's history and `ps` would show.
 * Names that begin with "mcp:" are the gateway's, which has methods of its own for them.
 */
#include "controller/base/secrets.h"
#include "controller/client/client.h"
#include "controller/client/prompt.h"
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/secrets.h"
#include "lib/base/utf8.h"
#include "lib/cli/table.h"

static bool is_for_server(const struct cli *cli)
{
    return skip_prefix(cli->operands[0], "mcp:");
}

static int check_options(const struct cli *cli, struct error *err)
{
    bool for_one = cli_option(cli, "workspace"), for_all = cli_option(cli, "all");

    if (is_for_server(cli) && (for_one || for_all || cli_option(cli, "host")))
        return error_set(err, CLI_EUSAGE,
                         "an MCP server's secret goes to that server alone, so it takes no --host, "
                         "--workspace or --all");
    for (const struct cli_given *given = cli->given; given->name; given++)
        if (streq(given->name, "workspace") && !streq(given->value, cli_option(cli, "workspace")))
            return error_set(err, CLI_EUSAGE, "--workspace takes one; run this once for each");
    return for_one && for_all ? error_set(err, CLI_EUSAGE, "give --workspace or --all, not both")
                              : 0;
}

/* Before the owner is asked for a value. */
static int check_destination(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *hosts = client_list(cli, "host");
    AUTO_BUF struct buf unused = {0};
    const cJSON *host;

    int r = grant_check_name(cli->operands[0], err);
    cJSON_ArrayForEach(host, hosts)
        r = r ?: grant_parse_host(slice_of(json_as_string(host)), &unused, err);
    if (r == 0 && !hosts)
        return error_set(err, CLI_EUSAGE, "say where it may be sent, as in --host api.example.com");
    if (r == 0 && !cli_option(cli, "workspace") && !cli_option(cli, "all"))
        return error_set(err, CLI_EUSAGE, "say who may use it: --workspace NAME, or --all");
    return r;
}

static cJSON *new_arguments(const struct cli *cli)
{
    const char *workspace = cli_option(cli, "workspace");

    return JSON_OF({"name", json_string(cli->operands[0])}, {"hosts", client_list(cli, "host")},
                   {"workspace", workspace ? json_string(workspace) : NULL},
                   {"all", cli_option(cli, "all") ? json_bool(true) : NULL});
}

static int add_value(cJSON *arguments, struct error *err)
{
    AUTO_BUF struct buf typed = BUF_LIMITED(SECRET_VALUE_MAX);

    int r = prompt_read("Value (not shown): ", true, &typed, err);
    if (r < 0)
        return r;
    struct slice text = buf_slice(&typed);
    slice_eat(&text, UTF8_BOM);
    if (!utf8_is_text(text))
        return error_set(err, EINVAL, "a secret must be UTF-8 text");
    json_set_text(arguments, "value", slice_trim(text));
    return 0;
}

/* Adds "endpoint" and "usedIn", in words, to a secret that has hosts. */
static void summarize(cJSON *secret)
{
    AUTO_BUF struct buf hosts = {0};
    const cJSON *host;

    cJSON_ArrayForEach(host, json_get(secret, "hosts")) {
        buf_printf(&hosts, "%s%s", hosts.len ? ", " : "", json_as_string(host));
        if (slice_ends_with(buf_slice(&hosts), ":443"))
            buf_truncate(&hosts, hosts.len - strlen(":443"));
    }
    if (hosts.len)
        JSON_SET(secret, {"endpoint", json_text(buf_slice(&hosts))},
                 {"usedIn", json_string(json_get_string(secret, "workspace") ?: "all workspaces")});
}

static int print_notes(const cJSON *result, struct error *err)
{
    const cJSON *note;
    int r = 0;

    cJSON_ArrayForEach(note, json_get(result, "notes"))
        r = r ?: cli_printf(err, "%s\n", json_as_string(note));
    return r;
}

static int print_stored(cJSON *secret, struct error *err)
{
    const char *name = json_get_string(secret, "name");

    summarize(secret);
    int r = cli_printf(err, "Stored %s in the %s, for %s.\n", name,
                       streq(json_get_string(secret, "store"), "file") ? "data folder" : "keyring",
                       json_get_string(secret, "endpoint")
                           ?: "the next server to be registered under that name");
    if (r == 0 && json_get(secret, "usedIn") && !json_get(secret, "notes"))
        r = cli_printf(err, "Programs that start from now on in %s find a placeholder in $%s.\n",
                       json_get_string(secret, "usedIn"), name);
    return r ?: print_notes(secret, err);
}

static int run_set(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = new_arguments(cli), *result = NULL;
    AUTO_STREAM struct stream *daemon = NULL;

    int r = check_options(cli, err) ?: is_for_server(cli) ? 0 : check_destination(cli, err);
    r = r ?: add_value(arguments, err);
    r = r ?: client_connect(cli, &(struct client_session){0}, &daemon, err);
    r = r
            ?: rpc_call(daemon, is_for_server(cli) ? "berth/secret" : SECRETS_SET_METHOD, arguments,
                        &result, err);
    return r ?: cli_option(cli, "json") ? cli_print_json(result, err) : print_stored(result, err);
}

static const struct cli_verb set_verb = {
    .name = "set",
    .operands = "NAME",
    .summary = "Store a secret, from a prompt or from standard input. It applies at once.\n"
               "NAME is a variable for workspaces, or mcp:SERVER:KEY for an MCP server.",
    .example = "berth secret set GH_TOKEN --host api.github.com --workspace shop",
    .options = CLI_OPTIONS({"host", "HOST", "where it may be sent; may be repeated", 0},
                           {"workspace", "WORKSPACE", "the workspace that may use it", 0},
                           {"all", NULL, "let every workspace and task use it", 0}),
    .run = run_set,
};

static int run_list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *secrets = NULL, *of_servers = NULL;
    cJSON *secret;

    int r = client_call_tool(cli, "admin_secrets", NULL, &secrets, err)
                ?: client_call_tool(cli, "secret_list", NULL, &of_servers, err);
    if (r < 0)
        return r;
    cJSON_ArrayForEach(secret, of_servers)
        cJSON_AddItemToArray(secrets, cJSON_Duplicate(secret, true));
    if (cli_option(cli, "json"))
        return cli_print_json(secrets, err);
    cJSON_ArrayForEach(secret, secrets)
        summarize(secret);
    return table_print(secrets,
                       TABLE_COLUMNS({"NAME", "name"}, {"STORE", "store"}, {"BOUND TO", "endpoint"},
                                     {"USED IN", "usedIn"}),
                       err);
}

static const struct cli_verb list_verb = {
    .name = "ls",
    .alias = "list",
    .summary = "List the secrets, without their values.",
    .example = "berth secret ls",
    .run = run_list,
};

static int run_remove(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = new_arguments(cli), *result = NULL;
    const char *tool = is_for_server(cli) ? "secret_remove" : "admin_secret_remove";

    int r = check_options(cli, err) ?: client_call_tool(cli, tool, arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    return cli_printf(err, "Removed %s.\n", cli->operands[0]) ?: print_notes(result, err);
}

static const struct cli_verb remove_verb = {
    .name = "rm",
    .alias = "remove",
    .operands = "NAME",
    .summary = "Remove a secret. It stops working at once.",
    .example = "berth secret rm GH_TOKEN",
    .options = CLI_OPTIONS({"workspace", "WORKSPACE", "whose, if several have that name", 0},
                           {"all", NULL, "the one that was set with --all", 0}),
    .run = run_remove,
};

const struct cli_verb secret_verb = {
    .name = "secret",
    .summary = "Keep keys on this machine, for workspaces and MCP servers to use.",
    .example = "berth secret set GH_TOKEN --host api.github.com --workspace shop",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&set_verb, &list_verb, &remove_verb),
};
