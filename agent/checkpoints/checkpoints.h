/*
 * Checkpoints, as the rest of the agent meets them. The controller keeps them; the agent tells it
 * when one is due, and holds back work that could harm what is not yet saved. With no controller
 * that follows it, all of this does nothing.
 */
#pragma once

#include "agent/checkpoints/blame.h"
#include "lib/mcp/tool.h"

/* From berth/hello: whether the controller is about to follow. */
void checkpoints_expect(bool expected);

/* The methods of lib/protocol/checkpoint.h. Each takes its stream over. */
int checkpoints_handle_follow(struct mcp_request *request, struct error *err);
int checkpoints_handle_save(struct mcp_request *request, struct error *err);
int checkpoints_handle_restore(struct mcp_request *request, struct error *err);

/*
 * Waits until what has changed is saved, and fails if that takes too long. If it cannot be saved,
 * *notice says so, and is otherwise NULL.
 */
int checkpoints_admit_command(const char **notice, struct error *err);

/* Around other work than a tool's: waits for the same, however long; and then asks for a save. */
void checkpoints_begin_work(struct work *work);
void checkpoints_end_work(struct work *work);
#define AUTO_WORK CLEANUP(checkpoints_end_work)

/* tool_run, between the same two. */
void checkpoints_run_tool(const struct tool *tool, struct mcp_request *request);

/* For a job that no call is waiting for: when it becomes so, and when it ends. */
void checkpoints_note_job(struct job *job);
