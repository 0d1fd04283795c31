/*
 * The commits of one push, taken from a workstation by git's own protocol. They go into a
 * repository that borrows the mirror's objects and is deleted afterwards, so nothing that a
 * workstation sends stays on the host.
 */
#pragma once

#include "controller/features/git/mirror.h"

#define STAGED_REF "refs/berth/staged"

struct staging {
    char *path;
    char *old_commit; /* of the branch on the remote; NULL if it is new there */
    char *new_commit;
};

/* Call with the workspace's mirrors locked, and keep them so until it is closed. */
int staging_fill(struct workspace *workspace, const struct mirror *mirror, const char *branch,
                 const struct rpc_progress *progress, struct staging *staging, struct error *err);
void staging_close(struct staging *staging);
#define AUTO_STAGING CLEANUP(staging_close)

/* Fails, naming a file, if the staged commits bring a pointer that the remote does not have. */
int lfs_check(const struct staging *staging, struct error *err);
