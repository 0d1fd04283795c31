/*
 * berth/lease: the machine shuts down when this stream ends. It is for a sandbox that must not
 * outlive its controller, which cannot remove it once it has been killed.
 */
#pragma once

#include "lib/mcp/mcp.h"

int lease_handle(struct mcp_request *request, struct error *err);
