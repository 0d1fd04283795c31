/* The owner's tools for the clients that have a token of their own (auth/grant.h), and revoking. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool *const client_tools[];

/* Deletes a grant, and ends its client's calls and its jobs in the controller. */
int clients_revoke(const char *grant, struct error *err);
