/* For lib/mcp/mcp.c: the protocol versions, and the methods that every server answers. */
#pragma once

#include "lib/mcp/mcp.h"

extern const struct mcp_method mcp_built_in_methods[];

/* An array for the caller to free, newest first. */
cJSON *mcp_supported_versions(void);
