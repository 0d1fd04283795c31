/* exec, shell and logs: a person at work in a workstation. */
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/protocol/attach.h"

static int open_method(const struct cli *cli, const char *method, const cJSON *params,
                       struct stream **stream, cJSON **result, struct error *err)
{
    return client_open_workspace(cli, cli->operands[0], method, params, stream, result, err);
}

static int run_exec(const struct cli *cli, struct error *err)
{
    return attach_exec(cli, cli->operands + 1, open_method, err);
}

const struct cli_verb exec_verb = {
    .name = "exec",
    .operands = "WORKSPACE -- COMMAND [ARGUMENT...]",
    .summary = "Run a command in a workspace, and pass on its output and exit code.",
    .example = "berth exec default -- make test",
    .options = ATTACH_EXEC_OPTIONS,
    .run = run_exec,
};

const struct cli_verb shell_verb = {
    .name = "shell",
    .operands = "WORKSPACE",
    .summary = "Open an interactive shell in a workspace.",
    .example = "berth shell default",
    .options = CLI_OPTIONS(ATTACH_OPTION_CWD, ATTACH_OPTION_ENV),
    .run = run_exec,
};

static int run_logs(const struct cli *cli, struct error *err)
{
    return attach_logs(cli, cli->operands[1], cli_option(cli, "follow"), open_method, err);
}

const struct cli_verb logs_verb = {
    .name = "logs",
    .operands = "WORKSPACE [JOB|SERVICE]",
    .summary = "Print the output of a job or a service; by default, of the latest command.",
    .example = "berth logs -f default",
    .options = CLI_OPTIONS({"follow", NULL, "go on printing until it ends", 'f'}),
    .run = run_logs,
};
