/* The one gate through which every tool call passes, and the table of the controller's own tools.
 */
#pragma once

#include "lib/mcp/tool.h"

/* Tools in this group are for the owner's command line. No assistant sees or can call them. */
#define OWNER_GROUP "owner"

int tools_list(struct mcp_request *request, struct error *err);
int tools_call(struct mcp_request *request, struct error *err);

/* Fails if BERTH_TOOLS names a group that does not exist. */
int tools_check_settings(struct error *err);
