/* berth: the controller and its command line. It runs on the host, as the owner. */
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "controller/serve/server.h"

int main(int argc, char **argv)
{
    const struct cli_verb *verbs[VERBS_MAX] = {
        &setup_verb, &connect_verb,    &token_verb, &status_verb, &daemon_serve_verb, &stdio_verb,
        &stop_verb,  workspace_verb(), &exec_verb,  &shell_verb,  &ssh_verb,          &logs_verb};
    const struct cli_verb program = {
        .name = "berth",
        .summary = "Persistent Linux workstations for AI assistants, over MCP.",
        .example = "berth call workspace_exec '{\"command\": \"docker version\"}'",
        .options = settings_options(),
        .verbs = verbs,
    };

    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(verbs, feature->verbs);
    ENTRIES_APPEND(verbs, CLI_VERBS(&settings_verb, &call_verb, &complete_verb, &reference_verb));
    return cli_main(&program, argc, argv);
}
