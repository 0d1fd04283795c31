/*
 * berth/status: the part of workspace_status that only the inside of a workstation can know. With
 * `brief` it leaves out git, and so starts no process.
 */
#pragma once

#include "lib/mcp/mcp.h"

int status_handle(struct mcp_request *request, struct error *err);
