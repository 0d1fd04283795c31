/* A hidden workspace with the owner's settings, made to see what really happens, and then erased.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* Waits for any other trial, and erases what a killed one left. trial_end must follow a success. */
int trial_begin(struct error *err);

/* Starts one with that profile. `request`, which gets the progress, may be NULL. */
int trial_start(const char *profile, struct mcp_request *request, struct workspace **trial,
                struct error *err);

/* A second, hardened one, for the first to be kept from. The caller releases it even on failure. */
int trial_start_neighbour(struct workspace **neighbour, struct error *err);

int trial_end(struct error *err);
