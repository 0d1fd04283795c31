/* Copies of a whole workspace: forks, and archives that carry one to another machine. */
#pragma once

#include "controller/workspace/workspace.h"

#define SAVE_METHOD "berth/save"
#define LOAD_METHOD "berth/load"

extern const struct feature fork_feature;
extern const struct cli_verb save_verb, load_verb;

/* As `fill` in struct copy. */
int fork_fill(struct workspace *workspace, const struct rpc_progress *progress, struct error *err);

/*
 * The owner's methods, which take the stream over and answer in the frames of
 * lib/protocol/copier.h. SAVE_METHOD {workspace, with_logins, without_image} sends the archive as
 * data. LOAD_METHOD {name, fresh_system} reads it as plain bytes, and answers {workspace, notes}.
 */
int save_handle(struct mcp_request *request, struct error *err);
int load_handle(struct mcp_request *request, struct error *err);
