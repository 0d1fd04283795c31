/*
 * How a command reaches the daemon: over its private socket, starting it if it is not running.
 * These load the settings themselves, and are refused if a flag or a variable asks for others than
 * the daemon's. What the daemon has to say, as of an edit that waits, goes to standard error.
 */
#pragma once

#include "lib/cli/cli.h"
#include "lib/io/stream.h"
#include "lib/mcp/rpc.h"

struct client_session {
    bool is_assistant;        /* speaks for an MCP client, and not for the owner */
    const char *workspace;    /* confines an assistant */
    bool as_it_is;            /* never starts the daemon (-ESRCH), and accepts its settings */
    const char *client;       /* an assistant's grant, as NAME:ID */
    const char *calls_itself; /* for one with none: the name that it gives */
};

/* A stream on which the daemon serves newline-delimited MCP. */
int client_connect(const struct cli *cli, const struct client_session *session,
                   struct stream **daemon, struct error *err);

/* What the daemon last said on that subject, or NULL. */
const char *client_notice(const char *subject);

/* The verb's own options as a tool's arguments: --dry-run becomes "dry_run": true. */
cJSON *client_arguments(const struct cli *cli);

/* The items of an option that is repeated or has commas; NULL if it was not given. */
cJSON *client_list(const struct cli *cli, const char *option);

/* Calls a tool as the owner, showing progress on a terminal. `arguments` and `result` may be NULL.
 */
int client_call_tool(const struct cli *cli, const char *tool, const cJSON *arguments,
                     cJSON **result, struct error *err);

/* Wakes a workspace, and calls a method of its agent that takes the stream over. */
int client_open_workspace(const struct cli *cli, const char *workspace, const char *method,
                          const cJSON *params, struct stream **stream, cJSON **result,
                          struct error *err);
