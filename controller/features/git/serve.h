/* A workstation's plain `git fetch`, answered from a mirror that is first brought up to date. */
#pragma once

#include "lib/mcp/mcp.h"

/*
 * berth/git/remote {url}, from an agent. The answer is {brokered: false} for anything but the
 * recorded repository and its submodules. Otherwise the stream is taken over: it waits for a line,
 * which says that git means to fetch, and then carries the protocol of git-upload-pack.
 */
int git_serve_remote(struct mcp_request *request, struct error *err);
