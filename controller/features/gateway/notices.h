/* Tells the clients in a workspace that a list or a resource has changed. */
#pragma once

#include "lib/mcp/mcp.h"

/* A request that waits for notices. Whoever adds one removes it before the request ends. */
struct subscriber {
    const char *workspace_id;
    struct mcp_request *request;
    struct slice filter; /* a modern client's; a legacy one gets everything */
    LIST_ENTRY(subscriber) entry;
};

void notices_add(struct subscriber *subscriber);
void notices_remove(struct subscriber *subscriber);

/* Anything but a notice of a change is dropped. */
void notices_send(const char *workspace_id, const char *method, struct slice params);
void notices_send_all_lists(const char *workspace_id);
