/*
 * The record of each undo. It is on disk before the first file is touched, so that one which is cut
 * short can be finished, and it keeps the result for a retry. For a thread, as db.h is.
 */
#pragma once

#include "controller/features/checkpoints/compare.h"

/* These values are stored. */
enum undo_state {
    UNDO_RUNNING = 0,
    UNDO_UNSAVED = 1, /* its own changes are not yet in a checkpoint */
    UNDO_OVER = 2,
};

/* Zeroed is none. */
struct undo_record {
    int64_t id, attempts;
    struct selection selection; /* its paths go back to how they were at `first` */
    int64_t before;             /* the latest checkpoint when it began */
    cJSON *result;
};

void undo_record_release(struct undo_record *record);
#define AUTO_UNDO_RECORD CLEANUP(undo_record_release)

/* `key` may be NULL. Sets the id. */
void undo_log_begin(struct db *db, struct undo_record *record, const char *key,
                    const char *arguments);
void undo_log_end(struct db *db, const struct undo_record *record);

/* Loads the one that is running, if any, and counts another attempt at it. */
void undo_log_resume(struct db *db, struct undo_record *record);

/* Loads the result of the undo that had this key, if any. Fails if its arguments were others. */
int undo_log_find(struct db *db, const char *key, const char *arguments, cJSON **result,
                  struct error *err);

/* While an undo is not over, a checkpoint is its doing, whatever the agent says. */
void undo_log_take_blame(struct db *db, char **cause, cJSON **call);

/* The cause of an undo's checkpoints, for the caller to free. */
char *undo_log_cause(int64_t id);
