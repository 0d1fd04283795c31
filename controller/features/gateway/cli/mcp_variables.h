/* The variables in an MCP client's configuration, which each client spells in its own way. */
#pragma once

#include "lib/json/json.h"

#define MCP_CLIENT_NAMES "claude-code, claude-desktop, codex, cursor, gemini, vscode, other"

struct mcp_client {
    const char *name;
    const char *paths; /* patterns for its files */
    bool bare;         /* $NAME */
    bool braces;       /* ${NAME} and ${NAME:-default} */
    bool editor;       /* ${env:NAME}, ${input:id}, ${workspaceFolder}, ${userHome} and the like */
};

/* The first gives NULL for a name that it does not know, and the second "other". */
const struct mcp_client *mcp_client_named(const char *name);
const struct mcp_client *mcp_client_of_file(const char *path);

struct mcp_variables {
    const struct mcp_client *client;
    const char *project;  /* ${workspaceFolder}, or NULL */
    const cJSON *inputs;  /* VS Code's */
    const cJSON *own_env; /* the server's, from which it may fill in its own arguments */

    cJSON *values; /* gets what this shell's variables hold: see gateway/values.h */
    cJSON *notes;  /* gets a member for each thing that the owner must be told, which is its key */
    bool read_shell;
};

enum mcp_place {
    MCP_PLACE_PATH, /* gives text, and not a template */
    MCP_PLACE_URL,
    MCP_PLACE_ARGUMENT,
    MCP_PLACE_VALUE,
};

/* Appends `text` as a template, in which a variable that is not set is a secret to be set later. */
int mcp_variables_expand(struct mcp_variables *variables, enum mcp_place place, struct slice text,
                         struct buf *out, struct error *err);

/* The same for one variable of this shell. */
int mcp_variables_add(struct mcp_variables *variables, enum mcp_place place, const char *name,
                      struct buf *out, struct error *err);

void mcp_note(cJSON *notes, const char *format, ...) PRINTF(2);
