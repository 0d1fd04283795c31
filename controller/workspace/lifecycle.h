/*
 * Starting, stopping, replacing and removing a workspace's runtime, on any back end.
 *
 * The controller may be killed between any two steps, so the record is the only truth: it is
 * written before a runtime is made and before one is removed. A recorded runtime that is missing
 * is made again by the next call, and one that no record names is removed by reconcile_runtimes.
 * Storage that is missing is an error (workspace/storage.h).
 */
#pragma once

#include "controller/workspace/workspace.h"

/*
 * Returns once the link is up, starting the runtime and making a missing one. That goes on even if
 * the caller stops waiting. Progress goes to `request`, which may be NULL.
 */
int workspace_wake(struct workspace *workspace, struct mcp_request *request, struct error *err);

/* Ends a first start that a feature is filling. Returns whether the workspace has gone with it. */
bool workspace_abandon_filling(struct workspace *workspace);

/* workspace_of_call and workspace_wake, for a tool of the controller. Adds the result's notice. */
int workspace_wake_for_call(struct call *call, struct workspace **workspace, struct error *err);

/* Makes a planned workspace a stopped one, of files that exist; or else forgets it. */
int workspace_adopt(struct workspace *workspace,
                    int (*ready_files)(const struct record *, const void *, struct error *),
                    const void *context, struct error *err);

/* Brings the link up only if the runtime is running; -ESRCH if it is not. */
int workspace_join(struct workspace *workspace, struct error *err);

/* Does that in the background, after a pause: for a link that has ended by itself. */
void workspace_rejoin_soon(struct workspace *workspace);

/* The work of workspace_wake, in the caller's own fiber. */
int workspace_start(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err);

/*
 * These take the lock under which a record may change; the second also brings the link up. Release
 * *held even on failure.
 */
int workspace_lock(struct workspace *workspace, struct fiber_lock **held, struct error *err);
int workspace_lock_running(struct workspace *workspace, struct fiber_lock **held,
                           struct error *err);

/* Finishes or undoes a change that was cut short, as every operation here does first. */
void workspace_finish_pending(struct workspace *workspace);

int workspace_stop(struct workspace *workspace, struct error *err);

struct recreation {
    const char *image;   /* NULL keeps the workspace's own, or follows BERTH_IMAGE */
    const char *profile; /* NULL keeps its own. BERTH_PROFILE may still be stricter. */
    const char *network; /* the same, with BERTH_NETWORK */
    bool keep_system;    /* and so the image that it fits, which `image` must not name */
    bool make_missing;   /* of its folders, empty */
    bool move;           /* to the engine in use, from one that is gone */
    bool keep_state;     /* stop it again if it was stopped */
};

/*
 * Replaces the runtime, and leaves in the workspace's notice what has become of its system. If the
 * new one does not come up, the old one is put back.
 */
int workspace_recreate(struct workspace *workspace, const struct recreation *how,
                       struct mcp_request *request, struct error *err);

/* Removes the runtime and keeps the files; a sandbox, having none, is forgotten. */
int workspace_destroy(struct workspace *workspace, struct error *err);

/* Makes a destroyed workspace a stopped one again, under `name` if that is not NULL. */
int workspace_restore(struct workspace *workspace, const char *name, bool make_missing,
                      struct error *err);

/* Deletes a destroyed workspace's files and record. */
int workspace_erase(struct workspace *workspace, struct error *err);

/*
 * For a spare, in which nothing can be lost. The first deletes all of it at once. The second, whose
 * caller holds the lock, does that for one that was taken and will not do, and leaves a planned
 * workspace in its place; or if it fails, none.
 */
void workspace_discard(struct workspace *workspace);
int workspace_start_over(struct workspace *workspace, const struct record *planned,
                         struct error *err);

/* A watcher of the workspace's link. */
void idle_watch(void *workspace);
