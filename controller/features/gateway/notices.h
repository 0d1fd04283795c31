/* Tells the clients in a workspace that a list or a resource has changed. */
#pragma once

#include "lib/mcp/mcp.h"

/* For a workstation's subscriptions/listen, or a legacy client's GET: returns when it hangs up. */
int notices_listen(struct mcp_request *request, struct error *err);

/* Anything but a notice of a change is dropped. */
void notices_send(const char *workspace_id, const char *method, struct slice params);
void notices_send_all_lists(const char *workspace_id);
