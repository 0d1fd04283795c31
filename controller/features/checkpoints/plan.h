/*
 * What an undo has to do, and the frames that have the agent do it. Nothing is planned that would
 * delete bytes of which the store has no sound copy. For a thread, as db.h is.
 */
#pragma once

#include "controller/features/checkpoints/undo_log.h"

struct plan {
    struct db *db;
    const struct undo_record *record;
    struct buf actions; /* in the order of their paths */

    /* For the result. */
    cJSON *paths, *overwritten, *failures;
    int64_t failed;

    /* How far the frames have come: removals go backwards, and then the rest forwards. */
    size_t to_remove, next;
    struct version file; /* whose content is being sent */
    int64_t length;
};

/* The workspace must be as the latest checkpoint has it. */
void plan_make(struct plan *plan, struct db *db, const struct undo_record *record);
void plan_release(struct plan *plan);

/* Appends a batch. Returns false with the last, which has the FRAME_END. */
bool plan_next_batch(struct plan *plan, struct buf *frames);

/* Names a path that is not as it should be. Takes `failure`, which is {path, why}. */
void plan_add_failure(struct plan *plan, cJSON *failure);
