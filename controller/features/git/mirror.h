/*
 * The controller's own bare copies of the repositories that a workspace uses, in
 * <data>/git/<workspace id>/, which no workstation mounts. They hold only what a remote has sent,
 * and any of them can be fetched again.
 */
#pragma once

#include "controller/features/git/git.h"
#include "controller/features/git/run.h"

struct mirror {
    char *path;
    struct git_remote remote; /* after an update, where any redirects have led */
};

void mirror_close(struct mirror *mirror);
#define AUTO_MIRROR CLEANUP(mirror_close)

/* The workspace's recorded remote; -ENOENT if it has none. */
int mirror_recorded_url(const struct workspace *workspace, struct git_url *url, struct error *err);

/* Where its mirror of `url` is or would be, for the caller to free. */
char *mirror_path(const struct workspace *workspace, const struct git_url *url);

/* Returns with the mirror as the remote has it. `progress` may be NULL. */
int mirror_update(struct workspace *workspace, const struct git_url *url,
                  const struct rpc_progress *progress, struct mirror *mirror, struct error *err);

int mirror_lock(struct workspace *workspace, struct fiber_lock **held, struct error *err);

/* The branch that the remote had checked out when it was first mirrored. */
int mirror_default_branch(const struct mirror *mirror, char **branch, struct error *err);

/* "sha1" or "sha256", for the repository at `path`. */
int mirror_object_format(const char *path, const char **format, struct error *err);

/* Fills the empty `refs` with a line "ID REF" for each branch and tag of the repository at `path`.
 */
int mirror_list_refs(const char *path, struct buf *refs, struct error *err);

int mirror_remove(const char *path, struct error *err);

/* Deletes a workspace's mirrors, but for the one at `spared` if that is not NULL. */
int mirrors_erase(const char *workspace_id, const char *spared, struct error *err);

/* Deletes those that a killed controller left with no workspace. */
void mirrors_sweep(void);
