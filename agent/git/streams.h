/* The two methods that carry git's own protocol across the channel, one for each direction. */
#pragma once

#include "lib/mcp/mcp.h"

/* berth/git/upload-pack: the controller fetches from the workspace's repository. */
int git_streams_upload_pack(struct mcp_request *request, struct error *err);

/* berth/git/remote: the remote helper's request, passed on to the controller as it is. */
int git_streams_remote(struct mcp_request *request, struct error *err);
