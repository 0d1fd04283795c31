/* Taking a checkpoint: one conversation with the agent. The caller holds the history's turn. */
#pragma once

#include "controller/features/checkpoints/history.h"

struct save_options {
    bool undo_follows;

    /* Called once it is known what has changed, which may be long before all of it is stored. */
    void (*found)(struct history *history, void *context);
    void *context;
};

/* The checkpoint is on disk when this returns. If nothing has changed, none is made. */
int save_checkpoint(struct history *history, const struct save_options *options, struct error *err);

/* Waits for a batch, but not for ever. These two put a failure in words. */
int save_read_batch(struct frame_link *link, struct slice *frames, struct error *err);
int save_flush(struct frame_link *link, struct error *err);
