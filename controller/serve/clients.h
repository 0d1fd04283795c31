/* The owner's tools for the clients that have a grant (auth/grant.h), and revoking. */
#pragma once

#include "controller/auth/principal.h"

extern const struct tool *const client_tools[];

/*
 * Deletes a grant, and ends its client's calls, its jobs in the controller and its commands in
 * workspaces. The array `unreached`, which may be NULL, gets the names of those where that failed.
 */
int clients_revoke(const struct principal *client, cJSON *unreached, struct error *err);
