/* What `berth mcp` and `berth secret` ask of the daemon, and the gateway's place among its parts.
 */
#pragma once

#include "lib/mcp/tool.h"

#define PARAM_GATEWAY_NAME                                                                         \
    {                                                                                              \
        .name = "name", .type = PARAM_STRING, .required = true                                     \
    }

int gateway_start(struct error *err);
void gateway_stop(void);

extern const struct tool gateway_set_tool, gateway_list_tool, gateway_load_tool,
    gateway_unload_tool, gateway_remove_tool, gateway_deauthorize_tool, gateway_secrets_tool,
    gateway_remove_secret_tool;

/* Fills `entry` with what `berth mcp inspect` shows. */
int gateway_describe_server(const char *name, cJSON *entry, struct error *err);

/* Methods and not tools, because a tool's arguments are recorded. */
int gateway_handle_register(struct mcp_request *request,
                            struct error *err); /* {name, spec, values} */
int gateway_handle_secret(struct mcp_request *request, struct error *err);    /* {name, value} */
int gateway_handle_authorize(struct mcp_request *request, struct error *err); /* see oauth_flow.h */
