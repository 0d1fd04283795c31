/* `berth ports`. */
#include "controller/client/report.h"
#include "controller/features/ports/ports.h"
#include "lib/cli/table.h"

/* `option` is "expose" or "close", and names the port. */
static int change(const struct cli *cli, const char *option, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "workspace_id"), *result = NULL;
    bool exposing = streq(option, "expose");

    json_set(arguments, "port", cJSON_DetachItemFromObjectCaseSensitive(arguments, option));
    int r = client_call_tool(cli, exposing ? "port_expose" : "port_close", arguments, &result, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(result, err);
    if (!exposing && !json_get_bool(result, "closed", false))
        return error_set(err, ENOENT, "port %s is not exposed; `berth ports` lists those that are",
                         cli_option(cli, "close"));
    return cli_printf(err, "%s\n", exposing ? json_get_string(result, "url") : "Closed.");
}

static int list(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *arguments = client_with_operand(cli, "workspace_id"), *ports = NULL;
    const cJSON *port;
    bool problems = false;

    int r = client_call_tool(cli, "admin_ports", arguments, &ports, err);
    if (r < 0)
        return r;
    if (!ports->child && !cli_option(cli, "json"))
        return cli_printf(err, "No port is exposed.\n");
    cJSON_ArrayForEach(port, ports)
        problems |= json_get(port, "problem") != NULL;

    const struct table_column *columns = TABLE_COLUMNS(
        {"WORKSPACE", "workspace"}, {"PORT", "port"}, {"HOST", "host"}, {"HOST PORT", "hostPort"},
        {"CONNECTIONS", "connections"}, {"PROBLEM", problems ? "problem" : NULL});
    return table_print_or_json(cli, ports, cli->operand_count ? columns + 1 : columns, err);
}

static int run_ports(const struct cli *cli, struct error *err)
{
    bool exposing = cli_option(cli, "expose"), closing = cli_option(cli, "close");

    if (exposing && closing)
        return error_set(err, CLI_EUSAGE, "give --expose or --close, not both");
    if (!exposing && (cli_option(cli, "host") || cli_option(cli, "host-port")))
        return error_set(err, CLI_EUSAGE, "--host and --host-port go with --expose");
    return exposing || closing ? change(cli, exposing ? "expose" : "close", err) : list(cli, err);
}

const struct cli_verb ports_verb = {
    .name = "ports",
    .operands = "[WORKSPACE]",
    .summary = "List, expose or close the ports that lead into workstations.",
    .example = "berth ports shop --expose 5432 --host-port 15432",
    .options = CLI_OPTIONS({"expose", "PORT", "expose this port of the workstation", 0},
                           {"host", "ADDRESS", "on this address, if not 127.0.0.1", 0},
                           {"host-port", "PORT", "on this port, if not the same number", 0},
                           {"close", "PORT", "stop exposing this port of the workstation", 0},
                           CLI_OPTION_JSON),
    .run = run_ports,
};
