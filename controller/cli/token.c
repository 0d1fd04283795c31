/* `berth token`. */
#include "controller/cli/token.h"

#include "controller/cli/verbs.h"
#include "controller/client/report.h"
#include "lib/cli/table.h"

#include <stdio.h>

/* A command carries its own settings, so a controller that runs with others may make its grant. */
static int call_create(const struct cli *cli, enum token_use use, const cJSON *arguments,
                       cJSON **made, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;

    if (use == TOKEN_FOR_STDIO &&
        client_connect(cli, &(struct client_session){.as_it_is = true}, &daemon, err) == 0 &&
        rpc_call_tool(daemon, "admin_token_create", arguments, NULL, made, err) == 0)
        return 0;
    return client_call_tool(cli, "admin_token_create", arguments, made, err);
}

int token_create(const struct cli *cli, const char *name, enum token_use use, cJSON **made,
                 struct buf *notes, struct error *err)
{
    AUTO_JSON cJSON *arguments =
        JSON_OF({"name", json_string(name)}, {"numbered", json_bool(use != TOKEN_AS_NAMED)},
                {"stdio", use == TOKEN_FOR_STDIO ? json_bool(true) : NULL},
                {"workspaces", client_list(cli, "workspace")},
                {"read_only", json_bool(cli_option(cli, "read-only"))});
    const cJSON *absent;

    int r = call_create(cli, use, arguments, made, err);
    if (r < 0)
        return r;
    name = json_get_string(*made, "name");
    if (use == TOKEN_FOR_STDIO)
        buf_printf(notes, "The audit trail calls this client %s.\n", name);
    else
        buf_puts(notes, "Treat the token as a password. It is shown only now.\n");
    buf_printf(notes, "`berth token rm %s` revokes it.\n", name);
    cJSON_ArrayForEach(absent, json_get(*made, "absent"))
        buf_printf(notes, "There is no workspace %s yet. The client has it once it is made.\n",
                   json_as_string(absent));
    return 0;
}

static int run_create(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *made = NULL;
    AUTO_BUF struct buf notes = {0};

    int r = token_create(cli, cli->operands[0], TOKEN_AS_NAMED, &made, &notes, err);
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
        return cli_printf(
            err, "There are no clients. Add one with `berth connect` or `berth token create`.\n");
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
    .summary = "List the clients, and what each was given.",
    .example = "berth token ls",
    .run = run_list,
};

static int run_remove(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "name"), *result = NULL;
    const cJSON *name;

    int r = client_call_tool(cli, "admin_token_remove", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    r = cli_printf(err, "Revoked %s. Any services and exposed ports that it made go on.\n",
                   json_get_string(result, "revoked"));
    cJSON_ArrayForEach(name, json_get(result, "unreached"))
        if (r == 0)
            r = cli_printf(
                err, "Its commands in %s may still run; `berth workspace stop %s` ends them.\n",
                json_as_string(name), json_as_string(name));
    return r;
}

static const struct cli_verb remove_verb = {
    .name = "rm",
    .alias = "remove",
    .operands = "CLIENT",
    .summary = "Revoke a client: end its calls and commands, and remove its scratch sandbox.",
    .example = "berth token rm reviewer",
    .run = run_remove,
};

const struct cli_verb token_verb = {
    .name = "token",
    .summary = "Give an HTTP client a token of its own; list and revoke any client.",
    .example = "berth token create laptop --workspace shop",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .verbs = CLI_VERBS(&create_verb, &list_verb, &remove_verb),
};
