/* `berth serve`: the one process that holds state. */
#pragma once

#include "lib/cli/cli.h"
#include "lib/mcp/tool.h"

/*
 * With --detached, the daemon writes one line to this descriptor and closes it: an empty one when
 * it is serving, or why it cannot start.
 */
#define DAEMON_READY_FD 3

extern const struct cli_verb daemon_serve_verb;
extern const struct tool controller_status_tool;
