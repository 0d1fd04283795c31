/* For the verbs of `berth workspace`: a call, and its result in words. Each takes `arguments`. */
#pragma once

#include "controller/client/client.h"

/* client_arguments, with the first operand under this name. */
cJSON *client_with_operand(const struct cli *cli, const char *operand);

/* Prints a workspace's name and state from its status, and any `notes`. */
int client_name_workspace(const cJSON *status, struct error *err);

/* For a tool that answers with a workspace's status. */
int client_call_and_name(const struct cli *cli, const char *tool, cJSON *arguments,
                         struct error *err);

/* For a tool that answers with a line for each workspace. Exits with 1 if any of them failed. */
int client_call_and_report(const struct cli *cli, const char *tool, cJSON *arguments,
                           const char *if_none, struct error *err);
