/*
 * One checkpoint on its way into the store. All that arrives is hostile: it can add to the store
 * within the budget, and fill in what has no copy, but not alter what a checkpoint holds already.
 * For a thread, as db.h is; save.c has the conversation.
 *
 * First the agent's listing is merged with the current versions. Then the files that only look
 * unchanged are read, after which it is known what has changed; and then the others.
 */
#pragma once

#include "controller/features/checkpoints/room.h"
#include "controller/features/checkpoints/versions.h"

enum intake_queue {
    QUEUE_DOUBTFUL,
    QUEUE_SMALL, /* before the large ones, so that those cannot take their room */
    QUEUE_LARGE,
    QUEUES,
};

struct wanted_file {
    int64_t id;
    int64_t earlier; /* a version that may share pieces with it, or 0 */
};

struct intake {
    struct db *db;
    struct room room;
    int64_t number, max_file_bytes;
    bool has_changed;
    bool lacks_room;  /* for some content or name */
    bool lacks_names; /* so new paths are missing from the checkpoint altogether */
    struct buf queues[QUEUES];
    int64_t queued_bytes;

    /* listing.c */
    sqlite3_stmt *current; /* in the scope, in order */
    struct version old;    /* the first of them that has not been met */
    struct buf scope, last_path, inodes;
    bool has_scope, is_whole;
    int64_t unsynced_since; /* a ctime, or 0 */
    int64_t listed;

    /* fetch.c */
    enum intake_queue queue;
    struct buf asked; /* ids, in the order of the answers */
    struct buf content, packed;
    int64_t length, data_bytes, first_new_piece;
    bool is_dropped;
};

/* Begins a transaction. After intake_release it is the caller's to end. */
void intake_begin(struct intake *intake, struct db *db, const struct room_limits *limits,
                  int64_t max_file_bytes);
void intake_release(struct intake *intake);

/* The machine has started afresh at this time. What it had not written before then is lost. */
void intake_note_boot(struct intake *intake, int64_t boot_ms);

/* These two take a batch of frames. They return 1 at its FRAME_END, and otherwise 0 or fail. */
int intake_take_listing(struct intake *intake, struct slice frames, struct error *err);
int intake_take_contents(struct intake *intake, struct slice frames, struct error *err);

/* Appends a turn of requests for the files in a queue. False once it is empty. */
bool intake_ask(struct intake *intake, enum intake_queue queue, struct buf *frames);

/* For the two files. A new version of a path, after `old`, which may be none. Returns its id. */
int64_t intake_replace(struct intake *intake, const struct version *old,
                       const struct file_entry *entry, struct slice content);
int intake_refuse(struct error *err);
