/* berth: the controller and its command line. It runs on the host, as the owner. */
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/serve/daemon.h"

static const struct cli_verb *const verbs[] = {
    &setup_verb,    &connect_verb,   &doctor_verb, &status_verb, &daemon_serve_verb, &stdio_verb,
    &stop_verb,     &workspace_verb, &exec_verb,   &shell_verb,  &logs_verb,         &cp_verb,
    &ports_verb,    &mcp_verb,       &secret_verb, &audit_verb,  &settings_verb,     &call_verb,
    &complete_verb, &reference_verb, NULL,
};

int main(int argc, char **argv)
{
    const struct cli_verb program = {
        .name = "berth",
        .summary = "Persistent Linux workstations for AI assistants, over MCP.",
        .example = "berth call workspace_exec '{\"command\": \"docker version\"}'",
        .options = settings_options(),
        .verbs = verbs,
    };

    return cli_main(&program, argc, argv);
}
