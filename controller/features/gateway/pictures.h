/*
 * A picture that a client or a model refuses breaks the chat for good, whoever made it. The
 * workspace's agent checks and scales those of other servers, so the host decodes none.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* For an assistant's mcp-exec: rewrites request->result, if it has pictures. */
void pictures_fit(struct workspace *workspace, struct mcp_request *request);
