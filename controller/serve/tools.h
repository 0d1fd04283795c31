/* The table of all tools, and the one way by which a call reaches any of them. */
#pragma once

#include "controller/workspace/workspace.h"

int tools_list(struct mcp_request *request, struct error *err);
int tools_call(struct mcp_request *request, struct error *err);

/* Fails if BERTH_TOOLS names a group that does not exist. */
int tools_check_settings(struct error *err);

/* For a tool that answers as workspace_status does. */
void tools_reply_status(struct call *call, struct workspace *workspace);

/* The same after a recreation, with what has become of the system. */
void tools_reply_recreated(struct call *call, struct workspace *workspace);

/* The core's own, for the table. Call the first once: it completes workspace_create. */
const struct tool *const *workspace_tools(void);
extern const struct tool *const owner_tools[];
