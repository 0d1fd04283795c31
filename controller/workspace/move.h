/*
 * Moving a workspace out of a container whose own layer is its system: one that is privileged, or
 * that an older Berth made. That layer is saved as the image of the next generation, and the
 * container is left as it is until that has answered.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* How runtime_bring_up fails, having done nothing, when a move is due. */
#define EMUSTMOVE ESTALE

/* Whether that runtime lacks the boundary or the fence that its record calls for, and is stopped.
 */
bool move_is_due(const struct workspace *workspace, const struct runtime *runtime);

/*
 * For a recreation that keeps the system. If there is such a layer, it stops the runtime and saves
 * it: as the image of `next`, or as an old system if `next` has a system to go back to. The caller
 * holds the lock, and a pinning.
 */
int move_save_system(struct workspace *workspace, struct record *next,
                     const struct rpc_progress *progress, struct buf *notice, struct error *err);
