/* The verbs of `berth`. Each is thin: it parses, calls the daemon, and prints. */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb setup_verb, stdio_verb, status_verb, stop_verb, settings_verb,
    call_verb, cp_verb, workspace_verb, audit_verb, ports_verb;
extern const struct cli_verb exec_verb, shell_verb, logs_verb;
extern const struct cli_verb connect_verb, doctor_verb, complete_verb, reference_verb;
