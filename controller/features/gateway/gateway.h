/*
 * The gateway: other MCP servers, for assistants and workstations, without their credentials. This
 * is what its parts give to its descriptor.
 */
#pragma once

#include "controller/base/feature.h"

extern struct gateway_settings {
    char *static_mcp;
    bool prefix_names;
} gateway_settings;

struct gateway_part {
    char *static_servers;  /* its only ones, with commas, or "none"; NULL if its assistant attaches
                              them */
    struct caller *caller; /* while its workstation has connections */
};

extern const struct feature gateway_feature;
#define GATEWAY_PART(workspace) ((struct gateway_part *)workspace_part(workspace, &gateway_feature))
extern const struct cli_verb gateway_process_verb;

/* tools.c, for assistants and workstations. */
extern const struct tool gateway_find_tool, gateway_add_tool, gateway_config_set_tool,
    gateway_tools_tool, gateway_exec_tool;

/* Those that a workspace's mode offers, ending with NULL; and one by name, in any mode, or NULL. */
const struct tool *const *gateway_tools_for(const struct workspace *workspace);
const struct tool *gateway_tool_named(const char *name);

/* For an assistant's mcp-exec: rewrites request->result, if it has pictures. */
void pictures_fit(struct workspace *workspace, struct mcp_request *request);

/* Those, and the ones behind `berth mcp` and `berth secret`. */
extern const struct tool *const gateway_tools[];

/* Fills `entry` with what `berth mcp inspect` shows. */
struct registration;
void gateway_describe_server(const struct registration *registration, cJSON *entry);

/* As secrets_list, fit to be shown. */
cJSON *gateway_list_secrets(const char *prefix);

/* berth/register, berth/secret and berth/authorize: not tools, whose arguments are recorded. */
int gateway_handle_credentials(struct mcp_request *request, struct error *err);

/* berth/gateway, which an agent opens: the stream then carries one HTTP connection. */
int inside_handle(struct mcp_request *request, struct error *err);

/* What is served there. Its context is a struct principal, confined to the workspace by id. */
extern const struct mcp_server endpoint_server;
#define ENDPOINT_LISTEN_METHOD "berth/notices" /* what a legacy client's GET stands for */

/* mode.c: the hooks by which a workspace has only the servers that it was created with. */
int mode_load(struct error *err);
void mode_describe_for_copy(const struct workspace *source, cJSON *traits);
int mode_copied(struct workspace *copy, const cJSON *traits, bool is_fork, cJSON *notes,
                struct error *err);
int mode_plan(cJSON *arguments, const struct workspace *existing, const struct principal *principal,
              struct error *err);
int mode_record(struct workspace *workspace, const cJSON *arguments, struct error *err);
void mode_describe(const struct workspace *workspace, enum view view, cJSON *status);
