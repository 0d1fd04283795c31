/* `berth status`. */
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/cli/table.h"

static void set_sizes(cJSON *row, const char *name, const cJSON *sizes, const char *part,
                      const char *whole)
{
    int64_t limit = json_get_int(sizes, whole, 0);
    char first[UNITS_TEXT_SIZE], second[UNITS_TEXT_SIZE];

    if (json_get(sizes, part))
        json_set_format(row, name, "%s%s%s", units_format_size(json_get_int(sizes, part, 0), first),
                        limit ? " of " : "", limit ? units_format_size(limit, second) : "");
}

/* As Docker writes them: the host's side, then the workstation's. */
static void set_ports(cJSON *row)
{
    AUTO_BUF struct buf text = {0};
    const cJSON *port;

    cJSON_ArrayForEach(port, json_get(row, "ports")) {
        const char *host = json_get_string(port, "host") ?: "";

        buf_puts(&text, text.len ? ", " : "");
        if (!streq(host, "127.0.0.1"))
            buf_printf(&text, strchr(host, ':') ? "[%s]:" : "%s:", host);
        buf_printf(&text, "%lld->%lld%s", (long long)json_get_int(port, "hostPort", 0),
                   (long long)json_get_int(port, "port", 0),
                   json_get(port, "problem") ? " (closed)" : "");
    }
    json_set_string(row, "ports", text.len ? buf_string(&text) : NULL);
}

/* The record says what was last asked for, and the engine what is so. */
static void set_state(cJSON *row)
{
    const char *runtime = json_get_string(row, "container_status");

    if (streq(json_get_string(row, "state"), "running") || streq(runtime, "running"))
        json_set_string(row, "state", runtime);
}

static void add_problems(struct buf *out, const cJSON *row)
{
    const cJSON *problem;

    cJSON_ArrayForEach(problem, json_get(row, "problems")) {
        AUTO_FREE char *line =
            xasprintf("%s: %s", json_get_string(row, "name"), json_as_string(problem) ?: "");

        utf8_mask_controls(line, strlen(line), "");
        buf_printf(out, "%s%s\n", out->len ? "" : "\n", line);
    }
}

static int print_workspaces(cJSON *list, struct error *err)
{
    AUTO_BUF struct buf problems = {0};
    bool unknown = false;
    cJSON *row;

    if (cJSON_GetArraySize(list) == 0)
        return cli_printf(err, "There are no workspaces yet.\n");
    cJSON_ArrayForEach(row, list) {
        set_state(row);
        set_sizes(row, "memory", json_get(row, "memory"), "usedBytes", "limitBytes");
        set_sizes(row, "used", json_get(row, "disk"), "usedBytes", "limitBytes");
        set_sizes(row, "disk", json_get(row, "disk"), "freeBytes", "");
        set_ports(row);
        add_problems(&problems, row);
        unknown |= streq(json_get_string(row, "state"), "unknown");
    }
    if (unknown)
        buf_puts(&problems, "\nA state is unknown when the engine does not answer: see `berth "
                            "doctor`.\n");
    return table_print(list,
                       TABLE_COLUMNS({"NAME", "name"}, {"STATE", "state"}, {"MEMORY", "memory"},
                                     {"DISK", "used"}, {"DISK FREE", "disk"}, {"JOBS", "jobs"},
                                     {"SERVICES", "services"}, {"DOCKER", "docker"},
                                     {"PORTS", "ports"}),
                       err)
               ?: cli_print(buf_slice(&problems), err);
}

/* The settings give the boundary of new workstations. One that exists keeps its own. */
static void describe_boundaries(struct buf *out, const cJSON *status)
{
    const char *usual = json_get_string(status, "boundary") ?: "unknown";
    const cJSON *row;

    buf_puts(out, usual);
    cJSON_ArrayForEach(row, json_get(status, "workspaces")) {
        const char *own = json_get_string(row, "boundary");

        if (own && !streq(own, usual))
            buf_printf(out, "\n            but for %s, %s", json_get_string(row, "name"), own);
    }
}

static int print_status(const cJSON *status, struct error *err)
{
    AUTO_BUF struct buf boundaries = {0};

    describe_boundaries(&boundaries, status);
    return cli_printf(err,
                      "Controller  running (version %s, pid %lld)\nData        %s\nMCP URL     %s\n"
                      "Boundary    %s\n\n",
                      json_get_string(status, "version"), (long long)json_get_int(status, "pid", 0),
                      json_get_string(status, "dataDir"), json_get_string(status, "url"),
                      buf_string(&boundaries))
               ?: print_workspaces(json_get(status, "workspaces"), err);
}

static int run_status(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;
    AUTO_JSON cJSON *arguments = JSON_OF({"usage", json_bool(true)}), *status = NULL;

    int r = client_connect(cli, &(struct client_session){.as_it_is = true}, &daemon, err)
                ?: rpc_call_tool(daemon, "controller_status", arguments, NULL, &status, err);
    if (r == -ESRCH && cli_option(cli, "json"))
        return cli_printf(err, "{\"running\":false}\n") ?: EXIT_FAILURE;
    if (r == -ESRCH)
        return error_set(err, r, "%s; `berth serve`, or any command that needs it, starts it",
                         err->message);
    if (r < 0)
        return r;
    return cli_option(cli, "json") ? cli_print_json(status, err) : print_status(status, err);
}

const struct cli_verb status_verb = {
    .name = "status",
    .summary = "Show the controller, and each workstation's state, memory, disk, jobs and ports.\n"
               "It starts nothing, and exits with 1 if the controller is not running. The URL "
               "holds the token.",
    .example = "berth status --json",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .run = run_status,
};
