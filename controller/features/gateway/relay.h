/* Carries a client's request to the server that it is for, and the reply back, unchanged. */
#pragma once

#include "controller/features/gateway/catalog.h"

/* As attachment_call, for a tool or a prompt, whose name is changed to the server's own. */
int relay_named(const char *workspace_id, enum listing_kind kind, const char *name,
                struct slice params, struct mcp_request *request, struct error *err);

/* Asks each server that may have `uri`, which is JSON text, until one succeeds. -ENXIO if none may.
 */
int relay_by_uri(const char *workspace_id, struct slice uri, const struct session_call *call,
                 struct error *err);
