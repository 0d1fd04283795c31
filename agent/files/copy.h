/*
 * The agent's end of a transfer (lib/archive/transfer.h). Both methods take the connection over,
 * and have `version`, `path` and perhaps `maxBytes`. berth/unpack may also have `name`, `allLinks`
 * and `keep`.
 */
#pragma once

#include "lib/mcp/mcp.h"

int copy_handle_pack(struct mcp_request *request, struct error *err);
int copy_handle_unpack(struct mcp_request *request, struct error *err);
