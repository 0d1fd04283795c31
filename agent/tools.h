/* The table of every tool that acts inside a workstation. */
#pragma once

#include "lib/mcp/tool.h"

int tools_list(struct mcp_request *request, struct error *err);
int tools_call(struct mcp_request *request, struct error *err);

/* The whole table, with each tool's group, for building into the controller. */
cJSON *tools_catalog(void);
