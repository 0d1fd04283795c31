/*
 * The steps that workspace/lifecycle takes with a runtime. The caller holds the workspace's lock.
 * A `record` is the workspace's own, or that of the next generation.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* What the runtime is to become, recorded before it is touched; and then, what it has become. */
int runtime_save_intent(struct workspace *workspace, enum workspace_state state, struct error *err);
int runtime_save_state(struct workspace *workspace, enum workspace_state state, struct error *err);

/* The first, for a recreation. It also notes a fresh system, to be deleted if `next` fails. */
int runtime_save_attempt(struct workspace *workspace, const struct record *next, struct error *err);

/* That BERTH_MAX_ACTIVE leaves room for it. */
int runtime_check_capacity(const struct workspace *starting, struct error *err);

/* The back end's `prepare`, for the workspace's own record. */
int runtime_prepare(struct workspace *workspace, struct error *err);

int runtime_inspect(struct workspace *workspace, struct runtime *runtime, struct error *err);
int runtime_start(const struct backend *backend, const struct record *record,
                  const struct rpc_progress *progress, struct error *err);

/*
 * To its own runtime, or to that of `next` if that is not NULL. No call runs in a system whose
 * image is not pinned, so this may set the record's image_id. `next` is the caller's to store.
 */
int runtime_open_link(struct workspace *workspace, struct record *next, struct error *err);

/*
 * Whatever it takes for the link to be up: making the runtime, starting it, connecting. It starts
 * none that must move first (workspace/move.h).
 */
int runtime_bring_up(struct workspace *workspace, const struct rpc_progress *progress,
                     struct error *err);

/* Has the next reply say that the workspace "was created", or whatever else. */
void runtime_note_start(struct workspace *workspace, const char *what);

/* The link stays open meanwhile, so that calls in flight hear how their jobs ended. */
int runtime_stop(struct workspace *workspace, const struct record *record, struct error *err);

/* These also tell the features. */
int runtime_shut_down(struct workspace *workspace, struct error *err);
int runtime_stop_and_save(struct workspace *workspace, struct error *err);
