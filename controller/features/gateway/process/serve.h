/*
 * The gateway's process. All in this folder runs there, and nowhere else: it reads what servers and
 * OAuth providers send. It has no settings, database or engine, and asks the controller for the
 * credentials of each request (see child.h).
 */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb gateway_process_verb;

/* Takes the proxy and the certificate authorities from a message of the controller's. */
void serve_take_variables(const cJSON *message);
