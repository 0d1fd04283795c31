/* `berth-init COMMAND...`: the command takes the agent's place, with init's stdio and terminal. */
#pragma once

#include "lib/base/util.h"

void command_start(const char *const argv[]);
void command_signal(int signal);

/* Whether it has ended, and if so the status that a shell would give. */
bool command_has_ended(int *exit_status);
