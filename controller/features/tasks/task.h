/*
 * task_run: one command in a hardened sandbox of its own, whose /output is handed over.
 *
 * The sandbox is removed when the task ends. If the controller dies first, the sandbox's lease ends
 * and it removes itself; and the next controller removes one that never got as far as a lease.
 */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool task_run_tool;
