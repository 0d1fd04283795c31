#include "controller/client/client.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/log.h"

static int print_missing_secrets(const cJSON *server, struct error *err)
{
    const cJSON *secret;
    int r = 0;

    cJSON_ArrayForEach(secret, json_get(server, "secrets"))
        if (r == 0 && !streq(json_as_string(secret), "set"))
            r = cli_printf(err, "It needs a secret: berth secret set %s\n", secret->string);
    return r;
}

static int take_pair(cJSON *map, const struct cli_given *given, struct error *err)
{
    char separator = streq(given->name, "header") ? ':' : '=';
    struct slice value = slice_of(given->value), key = SLICE_NONE;
    bool has_value = strchr(given->value, separator);

    if (!has_value && !streq(given->name, "config"))
        return error_set(err, CLI_EUSAGE, "write --%s as %s", given->name,
                         separator == ':' ? "'Name: value'" : "NAME=value");
    slice_split(&value, separator, &key);
    AUTO_FREE char *name = slice_to_string(slice_trim(key));
    json_set(map, name,
             has_value ? json_text(separator == ':' ? slice_trim(value) : value)
                       : cJSON_CreateNull());
    return 0;
}

static int take_option(cJSON *spec, const struct cli_given *given, struct error *err)
{
    static const char *const plain[][2] = {{"command", "command"},
                                           {"dir", "dir"},
                                           {"description", "description"},
                                           {"client-id", "clientId"},
                                           {"client-metadata-url", "clientMetadataUrl"},
                                           {"oauth-authorization-server", "authorizationServer"}};
    int64_t port;

    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        if (streq(given->name, plain[i][0]))
            json_set_string(spec, plain[i][1], given->value);
    if (streq(given->name, "header"))
        return take_pair(mcp_spec_map(spec, "headers"), given, err);
    if (streq(given->name, "env") || streq(given->name, "config"))
        return take_pair(mcp_spec_map(spec, given->name), given, err);
    if (streq(given->name, "scope")) {
        const char *earlier = json_get_string(spec, "scope");

        json_set_format(spec, "scope", "%s%s%s", earlier ?: "", earlier ? " " : "", given->value);
    }
    if (!streq(given->name, "callback-port"))
        return 0;
    if (slice_to_int(slice_of(given->value), 1, UINT16_MAX, &port) < 0)
        return error_set(err, CLI_EUSAGE, "--callback-port needs a port number");
    json_set_int(spec, "callbackPort", port);
    return 0;
}

static int check_arguments(const cJSON *spec, struct error *err)
{
    AUTO_JSON cJSON *secrets = spec_secrets_in(spec, "args");

    if (json_get(spec, "command") && secrets->child)
        return error_set(err, EINVAL,
                         "every user of this machine can read a program's arguments, so pass a "
                         "secret with --env, or declare the placeholder with --config");
    return 0;
}

static int build_spec(const struct cli *cli, const struct mcp_draft *draft, struct error *err)
{
    const char *url = cli_option(cli, "url");
    AUTO_JSON cJSON *listed = client_list(cli, "args");
    cJSON *spec = draft->spec, *argument;
    int r = 0;

    if (!url == !cli_option(cli, "command") || (!url && cli_option(cli, "local")))
        return error_set(err, CLI_EUSAGE,
                         "give either --url, with or without --local, or --command");
    if (cli_option(cli, "local"))
        r = mcp_read_manifest(url, cli_option(cli, "skip-ssrf-check"), draft, err);
    else if (url)
        json_set_string(spec, "url", url);
    for (const struct cli_given *given = cli->given; r == 0 && given->name; given++)
        r = take_option(spec, given, err);
    cJSON_ArrayForEach(argument, listed)
        json_append_string(mcp_spec_arguments(spec), json_as_string(argument));
    for (int i = 1; i < cli->operand_count; i++)
        json_append_string(mcp_spec_arguments(spec), cli->operands[i]);
    return r;
}

static int run_add(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *server = NULL;
    AUTO_DRAFT struct mcp_draft draft = mcp_draft_new();
    const char *name = cli->operands[0];
    cJSON *spec = draft.spec;

    int r = build_spec(cli, &draft, err) ?: spec_check(name, spec, err) ?: check_arguments(spec, err);
    r = r ?: mcp_ask_questions(cli, &draft, err) ?: mcp_register(cli, name, &draft, &server, err);
    if (r < 0)
        return r;
    if (cli_option(cli, "json"))
        r = cli_print_json(server, err);
    else
        r = cli_printf(err, "Registered %s. To attach it: berth mcp load %s --sandbox WORKSPACE\n",
                       name, name)
                ?: print_missing_secrets(server, err);
    if (json_get(server, "warning"))
        log_line("%s", json_get_string(server, "warning"));
    else if (r == 0 && json_get(spec, "url") && !cli_option(cli, "skip-auth") &&
             (r = mcp_authorize(cli, server, true, err)) < 0)
        return error_wrap(err, r,
                          "%s is registered, but is not ready (to try again: berth mcp auth %s)",
                          name, name);
    return r ?: mcp_offer_dynamic(cli, name, err);
}

const struct cli_verb mcp_add_verb = {
    .name = "add",
    .operands = "NAME [-- ARGUMENT...]",
    .summary = "Register a server. That alone gives no workspace anything.\n"
               "${key} in a header or variable is filled from the secret mcp:NAME:key.",
    .example =
        "berth mcp add acme --url https://mcp.acme.example/mcp --header 'X-Api-Key: ${api-key}'",
    .options = CLI_OPTIONS(
        {"url", "URL", "a Streamable HTTP server", 0},
        {"local", NULL, "--url is a server.json: run its OCI image on this machine", 0},
        {"command", "PROGRAM", "a stdio server, to run on this machine", 0},
        {"args", "A,B", "its arguments; those after -- are never split", 0},
        {"dir", "FOLDER", "where it runs", 0},
        {"env", "NAME=VALUE", "a variable for it; may be repeated", 'e'},
        {"header", "'NAME: VALUE'", "a header to send; may be repeated", 'H'},
        {"config", "KEY[=DEFAULT]", "let an assistant set ${KEY}; may be repeated", 0},
        {"description", "TEXT", "what mcp-find says of it", 0},
        {"client-id", "ID", "an OAuth client that you have registered", 0},
        {"client-metadata-url", "URL", "a client ID metadata document that you host", 0},
        {"oauth-authorization-server", "URL", "the provider, if the server names none", 0},
        {"scope", "SCOPE", "what to ask the provider for; may be repeated", 0},
        {"callback-port", "PORT", "the loopback port of the OAuth redirect", 0},
        {"skip-auth", NULL, "do not authorize now", 0}, MCP_OPTION_DYNAMIC, MCP_OPTION_ANY_ADDRESS,
        MCP_OPTION_YES),
    .run = run_add,
};
