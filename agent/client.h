/* The verbs that talk to a running agent: the controller's relay, and those for debugging. */
#pragma once

#include "lib/cli/cli.h"
#include "lib/io/stream.h"

/* Connects to the socket that --socket names, or the usual one. */
int client_connect(const struct cli *cli, struct stream **agent, struct error *err);

extern const struct cli_verb client_relay_verb, client_call_verb, client_exec_verb,
    client_status_verb;
