/* `berth secret`. A value is never an argument, which the shell's history and `ps` would show. */
#include "controller/base/secrets.h"
#include "controller/client/prompt.h"
#include "controller/features/gateway/cli/mcp.h"
#include "lib/base/utf8.h"
#include "lib/cli/table.h"

static int run_set(const struct cli *cli, struct error *err)
{
    AUTO_BUF struct buf typed = BUF_LIMITED(SECRET_VALUE_MAX);
    AUTO_JSON cJSON *result = NULL;
    const char *name = cli->operands[0];

    int r = prompt_read("Value (not shown): ", true, &typed, err);
    if (r < 0)
        return r;
    struct slice text = buf_slice(&typed);
    slice_eat(&text, UTF8_BOM);
    if (!utf8_is_text(text))
        return error_set(err, EINVAL, "a secret must be UTF-8 text");

    cJSON *params = MCP_NAMED(name, {"value", json_text(slice_trim(text))});
    if ((r = mcp_call(cli, "berth/secret", params, &result, err)) < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    return cli_printf(err, "Stored %s in the %s, for %s.\n", name,
                      streq(json_get_string(result, "store"), "file") ? "data folder" : "keyring",
                      json_get_string(result, "endpoint")
                          ?: "the next server to be registered under that name");
}

static const struct cli_verb set_verb = {
    .name = "set",
    .operands = "mcp:SERVER:KEY",
    .summary = "Store a secret, from a prompt or from standard input. It applies at once.",
    .example = "berth secret set mcp:acme:api-key",
    .run = run_set,
};

static int run_list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *secrets = NULL;

    return mcp_call(cli, "secret_list", NULL, &secrets, err)
               ?: table_print_or_json(
                      cli, secrets,
                      TABLE_COLUMNS({"NAME", "name"}, {"STORE", "store"}, {"BOUND TO", "endpoint"}),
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
    return mcp_call(cli, "secret_remove", MCP_NAMED(cli->operands[0]), NULL, err)
               ?: cli_option(cli, "json") ? cli_printf(err, "{}\n")
                                          : cli_printf(err, "Removed %s.\n", cli->operands[0]);
}

static const struct cli_verb remove_verb = {
    .name = "rm",
    .alias = "remove",
    .operands = "mcp:SERVER:KEY",
    .summary = "Remove a secret.",
    .example = "berth secret rm mcp:acme:api-key",
    .run = run_remove,
};

const struct cli_verb secret_verb = {
    .name = "secret",
    .summary = "Keep the credentials of MCP servers, on this machine only.",
    .example = "berth secret set mcp:acme:api-key",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&set_verb, &list_verb, &remove_verb),
};
