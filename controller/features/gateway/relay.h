/* Carries a client's request to the server that it is for, and the reply back, unchanged. */
#pragma once

#include "controller/features/gateway/catalog.h"

/* As attachment_call, for a tool or a prompt, whose name is changed to the server's own. */
int relay_named(const char *workspace_id, enum listing_kind kind, const char *name,
                struct slice params, struct mcp_request *request, struct error *err);

/* For a request about a resource. */
int relay_by_uri(const char *workspace_id, struct slice uri, struct mcp_request *request,
                 struct error *err);

/* Asks the servers that hold a resource for its updates, or stops asking. */
int relay_watch(const char *workspace_id, struct slice uri, bool wanted, struct error *err);
