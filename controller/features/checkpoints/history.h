/*
 * A workspace's checkpoints, as the controller's fibers share them. Its store is open only while it
 * is in use, and all work on it is done by threads, a short piece at a time.
 */
#pragma once

#include "controller/features/checkpoints/db.h"
#include "controller/workspace/workspace.h"

#define HISTORY_FOLDER "checkpoints"
#define HISTORY_PROTOCOL 3

extern struct history_settings {
    bool enabled;
    int64_t budget, keep_ms, max_file_bytes;
} history_settings;

extern const struct feature checkpoints_feature;

struct history {
    struct workspace *workspace;
    struct fiber_lock turn; /* held through a save or an undo */

    /* Saves are asked for by ticket: see save.h. */
    uint64_t asked, found, saved;
    struct waitq progressed;
    bool has_saver;
    bool is_followed, cannot_follow; /* its agent; neither while the two are still meeting */
    bool may_have_undo;              /* that was cut short */
    char *failure;                   /* why the last save failed, or NULL */
    bool must_list_all;              /* at the next save */
    int64_t room_lacked;             /* how much there was when a save last ran short of it; or 0 */

    /* Of a checkpoint that lacks copies: what the next result is to say, and what one has said. */
    cJSON *lack;
    int64_t told_checkpoint, told_count;

    /* The rest is for history.c alone. */
    struct fiber_lock db_lock;
    struct db *db;
    int64_t used_ms;
    bool has_closer;
};

struct history *history_of(struct workspace *workspace);
void history_free(void *history);

/* Whether this workspace is to have checkpoints; and if it cannot have new ones, why. */
bool history_is_wanted(const struct workspace *workspace);
int history_check_agent(const struct workspace *workspace, struct error *err);

bool history_exists(const struct workspace *workspace);

/* Runs `work` on a thread, with the store open and to itself. A failure of the store is its own. */
typedef int history_work(struct db *db, void *argument, struct error *err);
int history_use(struct history *history, history_work *work, void *argument, struct error *err);

/* Release *held even on failure. */
int history_take_turn(struct history *history, struct fiber_lock **held, struct error *err);
#define AUTO_TURN AUTO(fiber_unlock) struct fiber_lock *

/* For the holder of the turn: a store that has failed is closed, so its next use starts afresh. */
int history_forget_failure(struct history *history);

void history_delete(struct workspace *workspace);

/* Deletes the stores whose workspaces went while the controller was being killed. */
void history_delete_strays(void);
