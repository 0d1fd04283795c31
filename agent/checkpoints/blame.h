/*
 * Which call or job a checkpoint is put down to. Events do not say who made a change, so this goes
 * by what was at work at the time.
 *
 * A cause is a number that a call shares with the job that it starts. The checkpoints of one cause
 * are undone together. Those of a terminal each have their own, since a session there is many
 * steps.
 */
#pragma once

#include "agent/exec/job.h"

/* A call or a copy that may write. Set the first two, and zero the rest. */
struct work {
    const char *tool;
    struct slice arguments; /* JSON text */

    uint64_t cause;
    struct fiber *fiber;
    LIST_ENTRY(work) link;
};

void blame_begin(struct work *work);
void blame_end(struct work *work);

void blame_note_new_job(struct job *job);

/* What has changed by now is this one's doing, unless another has been blamed for it already. */
void blame_work(const struct work *work);
void blame_job(struct job *job);

/* For a save: {cause, tool, command, jobId}, for the caller to free; NULL if nothing was at work.
 */
cJSON *blame_take(void);

/* After it. These take the blame: the first to say when it wrote, the second to keep it. */
void blame_confirm(cJSON *blame, int64_t wrote_ms);
void blame_give_back(cJSON *blame);

cJSON *blame_cause_json(uint64_t cause);

/* A command that still runs, and has changed the workspace within the last few seconds; or NULL. */
const struct job *blame_find_writer(void);
