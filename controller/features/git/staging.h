/*
 * The objects of one push, taken from a workstation and checked by git. They go into a repository
 * that borrows the mirror's objects and is deleted afterwards, so nothing that a workstation sends
 * stays on the host.
 */
#pragma once

#include "controller/features/git/mirror.h"
#include "controller/features/git/push_wire.h"

struct staging {
    char *path;
    struct buf refs; /* the remote's, as mirror_list_refs gives them */
};

/* Call with the workspace's mirrors locked, and keep them so until it is closed. */
int staging_open(const struct mirror *mirror, struct staging *staging, struct error *err);
void staging_close(struct staging *staging);
#define AUTO_STAGING CLEANUP(staging_close)

/* Empty if the remote has no such ref. */
struct slice staging_remote_id(const struct staging *staging, const char *ref);

/* The two ways in. The first asks a git-upload-pack for the update's ref, and sets its new id. */
int staging_fetch(const struct staging *staging, struct stream *workstation,
                  struct ref_update *update, const struct rpc_progress *progress,
                  struct error *err);
int staging_take_pack(const struct staging *staging, struct stream *workstation, struct error *err);

/* Fails unless it has all that `tips`, an id on each line, refer to. */
int staging_check_whole(const struct staging *staging, struct slice tips, struct error *err);
