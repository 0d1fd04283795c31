/*
 * How much a save may add to the store, and the thinning out that makes room for it.
 *
 * The end of the budget is kept for what matters most. Bulk stops first; then small changes; and
 * last the records of what was deleted or replaced, without which nothing could be undone at all.
 */
#pragma once

#include "controller/features/checkpoints/db.h"

struct room_limits {
    int64_t budget;
    int64_t keep_ms;   /* no state that the workspace has had within this time is thinned out */
    int64_t disk_room; /* above the host's reserve. Bring it up to date before room_measure */
};

enum room_need {
    ROOM_FOR_DATA,
    ROOM_FOR_RECORD,
};

struct room {
    struct db *db;
    struct room_limits limits;
    int64_t used, taken, uncommitted;
    int64_t disk_share; /* the size that the disk lets this save bring the store to */
    bool can_thin_no_more, has_thinned;
};

void room_begin(struct room *room, struct db *db, const struct room_limits *limits);

/* Corrects the estimates. Call it between batches. */
void room_measure(struct room *room);

/* Counts `bytes` as used, if they fit. `in_use` is a content that no version has yet. */
bool room_take(struct room *room, enum room_need need, int64_t bytes, struct slice in_use);

/* For bulk, without thinning. */
int64_t room_left(const struct room *room);

/* Thins until `bytes` of bulk fit, if it can. */
void room_make(struct room *room, int64_t bytes, struct slice in_use);
