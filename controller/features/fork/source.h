/*
 * A workspace while it is forked or saved. Its lock is held, so new calls wait. If it runs, its
 * agent pauses it, and lets it go on by itself if the controller dies or falls silent.
 */
#pragma once

#include "controller/features/fork/copier.h"
#include "controller/workspace/workspace.h"

/* Zeroed is unused. */
struct source {
    struct workspace *workspace;
    struct fiber_lock *held;
    struct record record; /* with `system` only if that is to be copied */
    bool is_running;
    bool is_own_layer; /* its system is its container's layer, which is copied with the image */
    cJSON *traits;     /* see describe_for_copy in struct feature */

    struct stream *pause;
    struct fiber_group heartbeat;

    struct stream *root; /* see source_export_root */
    char exporter[HELPER_ID_SIZE];
};

/* Fails for what cannot be copied: a sandbox, an attached machine, one that is still being made. */
int source_check(const struct workspace *workspace, struct error *err);

/* Takes a reference and the lock. It may add sentences to the array `notes`. */
int source_open(struct source *source, struct workspace *workspace, cJSON *notes,
                struct error *err);

/* The first does nothing to one that is stopped. The second fails if the pause has not held. */
int source_pause(struct source *source, struct error *err);
int source_let_go(struct source *source, struct error *err);

/* Sets `root` to a tar of what its system lies on; or of all its root, if that `is_own_layer`. */
int source_export_root(struct source *source, struct error *err);

void source_close(struct source *source);
#define AUTO_SOURCE CLEANUP(source_close)
