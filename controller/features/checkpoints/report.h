/* What a call's result is told of the files: its `changed`, and what could not be saved. */
#pragma once

#include "controller/features/checkpoints/history.h"

/* The feature's `called`. */
void report_changes(struct workspace *workspace, struct mcp_request *request, struct slice result);
