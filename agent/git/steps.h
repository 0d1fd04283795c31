/* The workspace's side of the controller's clones, fetches and pushes. No token comes here. */
#pragma once

#include "lib/mcp/mcp.h"

/* berth/git/step {step, url, origin, host, branch, commit}: answers with a RUN once it has ended.
 */
int git_steps_handle(struct mcp_request *request, struct error *err);
