/* The verbs of `berth`. Each is thin: it parses, calls the daemon, and prints. */
#pragma once

#include "lib/cli/cli.h"

#define VERBS_MAX 48

extern const struct cli_verb setup_verb, connect_verb, token_verb, status_verb, stdio_verb,
    stop_verb, exec_verb, shell_verb, ssh_verb, logs_verb, settings_verb, call_verb, complete_verb,
    reference_verb;

/* Call it once: it gathers the features' verbs and options. */
const struct cli_verb *workspace_verb(void);
