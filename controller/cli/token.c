/* `berth token`. */
#include "controller/cli/token.h"

#include "controller/cli/verbs.h"
#include "controller/client/report.h"
#include "lib/cli/table.h"

#include <stdio.h>

int token_create(const struct cli *cli, const char *name, bool numbered, cJSON **made,
                 struct buf *notes, struct error *err)
{
    AUTO_JSON cJSON *arguments =
        JSON_OF({"name", json_string(name)}, {"numbered", json_bool(numbered)},
                {"workspaces", client_list(cli, "workspace")},
                {"read_only", json_bool(cli_option(cli, "read-only"))});
    const cJSON *absent;

    int r = client_call_tool(cli, "admin_token_create", arguments, made, err);
    if (r < 0)
        return r;
    buf_printf(notes,
               "Treat the token as a password. It is shown only now, and `berth token rm %s` "
               "revokes it.\n",
               json_get_string(*made, "name"));
    cJSON_ArrayForEach(absent, json_get(*made, "absent"))
        buf_printf(notes, "There is no workspace %s yet. The client has it once it is made.\n",
                   json_as_string(absent));
    return 0;
}

static int run_create(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *made = NULL;
    AUTO_BUF struct buf notes = {0};

    int r = token_create(cli, cli->operands[0], false, &made, &notes, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(made, err);
    r = cli_printf(err, "%s\n", json_get_string(made, "token"));
    fprintf(stderr, "\nSend it to %s as a bearer token, or add it to that path.\n%s",
            json_get_string(made, "endpoint"), buf_string(&notes));
    return r;
}

static const struct cli_verb create_verb = {
    .name = "create",
    .operands = "NAME",
    .summary = "Make a token for one client, and print it.",
    .example = "berth token create reviewer --workspace shop --read-only",
    .options = CLI_OPTIONS(
        {"workspace", "WORKSPACE", "confine it to this workspace; repeat it for more", 'w'},
        TOKEN_OPTION_READ_ONLY),
    .run = run_create,
};

static void put_in_words(cJSON *client)
{
    AUTO_BUF struct buf names = {0};
    const cJSON *name;

    cJSON_ArrayForEach(name, json_get(client, "workspaces"))
        buf_printf(&names, "%s%s", names.len ? "," : "", json_as_string(name));
    json_set_string(client, "workspaces", names.len ? buf_string(&names) : "(all)");
    json_set_string(client, "may",
                    json_get_bool(client, "readOnly", false) ? "read" : "read, change");
}

static int run_list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *clients = NULL;
    cJSON *client;

    int r = client_call_tool(cli, "admin_token_list", NULL, &clients, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(clients, err);
    if (!clients->child)
        return cli_printf(err, "No client has a token. Make one with `berth token create NAME`.\n");
    cJSON_ArrayForEach(client, clients)
        put_in_words(client);
    return table_print(clients,
                       TABLE_COLUMNS({"NAME", "name"}, {"WORKSPACES", "workspaces"}, {"MAY", "may"},
                                     {"SIGNED IN FROM", "signedInFrom"},
                                     {"LAST USED", "lastUsedAt"}),
                       err);
}

static const struct cli_verb list_verb = {
    .name = "ls",
    .alias = "list",
    .summary = "List the clients that have a token or have signed in, and what each was given.",
    .example = "berth token ls",
    .run = run_list,
};

static int run_remove(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "name"), *result = NULL;

    int r = client_call_tool(cli, "admin_token_remove", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    return cli_printf(err, "Revoked %s. Commands that it started in a workspace run on.\n",
                      json_get_string(result, "revoked"));
}

static const struct cli_verb remove_verb = {
    .name = "rm",
    .alias = "remove",
    .operands = "CLIENT",
    .summary = "Revoke a client: end its calls, and remove its scratch sandbox.",
    .example = "berth token rm reviewer",
    .run = run_remove,
};

const struct cli_verb token_verb = {
    .name = "token",
    .summary = "Give each HTTP client a token of its own, and take it back.",
    .example = "berth token create laptop --workspace shop",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&create_verb, &list_verb, &remove_verb),
};
