/* Looking at checkpoints, and naming them: the tools, and the verbs that call them. */
#pragma once

#include "controller/features/checkpoints/history.h"

extern const struct tool workspace_changes_tool, admin_checkpoint_tool;
extern const struct cli_verb changes_verb, undo_verb, checkpoint_verb;

/* Starts the workspace, and returns once its agent can be asked for a checkpoint. */
int changes_wake(struct workspace *workspace, struct call *call, struct error *err);

/* {tool, command, jobId} of the call that made a checkpoint, or NULL. For a thread. */
cJSON *changes_describe_call(struct db *db, int64_t checkpoint);
