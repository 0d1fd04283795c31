/* `berth network`. */
#include "controller/client/client.h"
#include "controller/features/network/network.h"
#include "lib/cli/table.h"

/* Each verb shows what is open afterwards. Any targets go in the argument of the verb's name. */
static int run(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = cJSON_CreateObject(), *result = NULL;

    json_set_string(arguments, "workspace_id", cli->operands[0]);
    if (cli->operand_count > 1)
        json_set(arguments, cli->verb->name,
                 cJSON_CreateStringArray((const char *const *)cli->operands + 1,
                                         cli->operand_count - 1));
    int r = client_call_tool(cli, "admin_network", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);

    const cJSON *allowed = json_get(result, "allowed");
    const char *note = json_get_string(result, "note");
    if (cJSON_GetArraySize(allowed))
        r = table_print(allowed, TABLE_COLUMNS({"ALLOWED", "target"}, {"BY", "source"}), err);
    else if (!note)
        note = streq(json_get_string(result, "network"), "allowlist")
                   ? "Its allow-list is empty, so it reaches nothing."
                   : "Only the public internet is open.";
    return r < 0 || !note ? r : cli_printf(err, "%s\n", note);
}

static int run_log(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = JSON_OF({"workspace_id", json_string(cli->operands[0])});
    AUTO_JSON cJSON *result = NULL;

    int r = client_call_tool(cli, "admin_network_log", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);

    const cJSON *hosts = json_get(result, "hosts");
    const char *note = json_get_string(result, "note");
    if (cJSON_GetArraySize(hosts))
        r = table_print(hosts,
                        TABLE_COLUMNS({"HOST", "host"}, {"PORT", "port"}, {"OUTCOME", "outcome"},
                                      {"COUNT", "count"}, {"LAST", "last"}),
                        err);
    else if (!note)
        note = "It has tried no host yet.";
    return r < 0 || !note ? r : cli_printf(err, "%s\n", note);
}

static int run_blocked(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = JSON_OF({"workspace_id", json_string(cli->operands[0])});
    AUTO_JSON cJSON *hosts = NULL;

    int r = client_call_tool(cli, "admin_network_blocked", arguments, &hosts, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(hosts, err);
    if (!cJSON_GetArraySize(hosts))
        return cli_printf(err, "No host is waiting to be allowed.\n");
    return table_print(hosts,
                       TABLE_COLUMNS({"WORKSPACE", "workspace"}, {"TARGET", "target"},
                                     {"COUNT", "count"}, {"LAST", "last"}),
                       err);
}

static int run_learn(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = cJSON_CreateObject(), *result = NULL;
    const cJSON *host;

    int r = client_call_tool(cli, "admin_network_learn", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    cJSON_ArrayForEach(host, json_get(result, "hosts"))
        r = r ?: cli_printf(err, "%s\n", json_as_string(host));
    return r;
}

static const struct cli_verb allow_verb = {
    .name = "allow",
    .operands = "WORKSPACE TARGET...",
    .summary = "Let a workspace reach a name, an address, a range, or a port of the host.",
    .example = "berth network allow shop api.example.com packages 192.168.1.20:5432 host:11434",
    .run = run,
};

static const struct cli_verb deny_verb = {
    .name = "deny",
    .operands = "WORKSPACE TARGET...",
    .summary = "Take back what was allowed, and cut its open connections.",
    .example = "berth network deny shop host:11434",
    .run = run,
};

static const struct cli_verb list_verb = {
    .name = "ls",
    .alias = "list",
    .operands = "[WORKSPACE]",
    .summary = "Show what has been allowed for a workspace.",
    .example = "berth network ls shop",
    .run = run,
};

static const struct cli_verb log_verb = {
    .name = "log",
    .operands = "[WORKSPACE]",
    .summary = "Show the hosts that a workspace with an allow-list has reached and been refused.",
    .example = "berth network log shop",
    .run = run_log,
};

static const struct cli_verb blocked_verb = {
    .name = "blocked",
    .operands = "[WORKSPACE]",
    .summary = "Show what allow-lists have refused and still would, in all workspaces or one.",
    .example = "berth network blocked",
    .run = run_blocked,
};

static const struct cli_verb learn_verb = {
    .name = "learn",
    .summary = "Learn anew which hosts the set `packages` stands for, and show them.",
    .example = "berth network learn",
    .run = run_learn,
};

const struct cli_verb network_verb = {
    .name = "network",
    .summary = "Say where a workspace may connect.",
    .example = "berth network allow shop host:5432",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&allow_verb, &deny_verb, &list_verb, &log_verb, &blocked_verb, &learn_verb),
};
