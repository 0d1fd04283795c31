/* One server in an MCP client's configuration, whose variables each client spells in its own way.
 */
#pragma once

#include "controller/features/gateway/cli/mcp.h"

#define MCP_ESKIPPED EALREADY /* it is not to be imported, and that is no failure */

struct mcp_client {
    const char *name;
    const char *paths; /* patterns for its files */
    bool bare;         /* $NAME */
    bool braces;       /* ${NAME} and ${NAME:-default} */
    bool editor;       /* ${env:NAME}, ${input:id}, ${workspaceFolder}, ${userHome} and the like */
};

/* The caller fills in the first part. */
struct mcp_entry {
    const struct mcp_client *client;
    struct mcp_draft *draft; /* its folder is ${workspaceFolder} */
    const char *folder;      /* of a relative envFile */
    const cJSON *inputs;     /* VS Code's */
    cJSON *notes; /* gets a member for each thing that the owner must be told, which is its key */
    struct error *err;

    int outcome;          /* the first failure, after which the rest is read to no effect */
    cJSON *rest, *taken;  /* what has not been read, and what has */
    const cJSON *own_env; /* the server's, from which it may fill in its own arguments */
};

#define mcp_entry_fail(entry, code, ...)                                                           \
    ((entry)->outcome = (entry)->outcome ?: error_set((entry)->err, code, __VA_ARGS__))

void mcp_note(cJSON *notes, const char *format, ...) PRINTF(2);

/* Fills the draft from `server`. */
int mcp_entry_read(struct mcp_entry *entry, const cJSON *server);

enum mcp_place {
    MCP_PLACE_PATH, /* gives text, and not a template */
    MCP_PLACE_URL,
    MCP_PLACE_ARGUMENT,
    MCP_PLACE_VALUE,
};

/* A template that is being made. A variable that is not set becomes a secret to be set later. */
struct mcp_template {
    struct mcp_entry *entry;
    enum mcp_place place;
    struct buf *out;
};

/* Add text with variables in it, or one variable of this shell. */
void mcp_variables_expand(const struct mcp_template *to, struct slice text);
void mcp_variables_add(const struct mcp_template *to, const char *name);
