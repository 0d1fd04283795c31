#include "controller/client/report.h"

#include "lib/cli/table.h"

cJSON *client_with_operand(const struct cli *cli, const char *operand)
{
    cJSON *arguments = client_arguments(cli);

    if (cli->operand_count)
        json_set_string(arguments, operand, cli->operands[0]);
    return arguments;
}

/* What a recreation has done with the system, if anything. */
static int print_system(const cJSON *object, const char *whose, struct error *err)
{
    const char *change = json_get_string(object, "system");

    return change ? cli_printf(err, "%s%s%s\n", whose, *whose ? ": " : "", change) : 0;
}

int client_name_workspace(const cJSON *status, struct error *err)
{
    const cJSON *workspace = json_get(status, "workspace"), *note;

    int r = cli_printf(err, "%s (%s) is %s.\n", json_get_string(workspace, "name"),
                       json_get_string(workspace, "id"), json_get_string(workspace, "state"));
    cJSON_ArrayForEach(note, json_get(status, "notes"))
        r = r ?: cli_printf(err, "%s\n", json_as_string(note) ?: "");
    return r ?: print_system(workspace, "", err);
}

int client_call_and_name(const struct cli *cli, const char *tool, cJSON *arguments,
                         struct error *err)
{
    AUTO_JSON cJSON *owned = arguments, *status = NULL;

    int r = client_call_tool(cli, tool, owned, &status, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(status, err);

    return client_name_workspace(status, err);
}

int client_call_and_report(const struct cli *cli, const char *tool, cJSON *arguments,
                           const char *if_none, struct error *err)
{
    AUTO_JSON cJSON *owned = arguments, *lines = NULL;
    const cJSON *line;
    bool failed = false;

    int r = client_call_tool(cli, tool, owned, &lines, err);
    if (r < 0)
        return r;
    if (!lines->child && !cli_option(cli, "json"))
        return cli_printf(err, "%s\n", if_none);
    cJSON_ArrayForEach(line, lines)
        failed |= json_get(line, "error") != NULL;
    r = table_print_or_json(cli, lines,
                            TABLE_COLUMNS({"NAME", "name"}, {"ID", "id"}, {"OUTCOME", "outcome"},
                                          {"WHY", failed ? "error" : NULL}),
                            err);
    cJSON_ArrayForEach(line, lines)
        if (r == 0 && !cli_option(cli, "json"))
            r = print_system(line, json_get_string(line, "name") ?: "", err);
    return r ?: failed;
}
