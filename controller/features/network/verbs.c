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
        note = "Only the public internet is open.";
    return r < 0 || !note ? r : cli_printf(err, "%s\n", note);
}

static const struct cli_verb allow_verb = {
    .name = "allow",
    .operands = "WORKSPACE TARGET...",
    .summary = "Let a workspace reach an address, a range, or a port of the host.",
    .example = "berth network allow shop 192.168.1.20:5432 10.8.0.0/16 host:11434",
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
    .summary = "Show what a workspace may reach besides the public internet.",
    .example = "berth network ls shop",
    .run = run,
};

const struct cli_verb network_verb = {
    .name = "network",
    .summary = "Open the host or a local network to a workspace.",
    .example = "berth network allow shop host:5432",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&allow_verb, &deny_verb, &list_verb),
};
