/* `berth serve`: the one process that holds state. */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb daemon_serve_verb;
