/*
 * A workstation's system: all that it has changed in its image, kept as a layer in its storage. A
 * layer fits only the image that it was made on, so the workspace pins that image. One that is
 * replaced is set aside, where the workstation can still read it, until it is pruned.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* Gives the record a system if its profile needs one and it has none. */
void systems_name(struct record *record);

/* The record gets a fresh system, on whatever its image's name means then. */
void systems_set_aside(struct record *record);

/* Keeps a container's saved layer, which the record's system cannot take in, as an old system. */
void systems_set_image_aside(struct record *record, const char *image_id);

/*
 * Before a runtime is made: pins the image, and gives the record a system and the folder for it.
 * The record must be stored before that runtime starts.
 */
int systems_prepare(struct record *record, const struct rpc_progress *progress, struct error *err);

/* While this is held, images are being pinned that no stored record names, so none is unpinned. */
struct pinning {
    bool held;
};
int systems_begin_pinning(struct pinning *pinning, struct error *err);
void systems_end_pinning(struct pinning *pinning);
#define AUTO_PINNING CLEANUP(systems_end_pinning)

/* Lets go of every image that no record names, now or when no pinning is under way. */
void systems_unpin_unused(void);

/* In the background, brings the back end's copies of the images that systems need up to date. */
void systems_copy_images_soon(void);

/* These three need the workspace's lock. The first deletes what a failed recreation had begun. */
void systems_erase_trial(struct workspace *workspace);

/* The name of one that was set aside at least that long ago, after `skip` others; or NULL. */
char *systems_find_old(const struct record *record, int64_t age_ms, int skip);
int systems_erase_old(struct workspace *workspace, const char *name, struct error *err);

/* Adds `oldSystems` to a workspace's entry in a status. */
void systems_describe_old(const struct record *record, cJSON *description);

/* What a recreation has done with the system, for the caller to free; NULL if it is as it was. */
char *systems_describe_change(const struct record *before, const struct record *after,
                              bool was_to_be_kept);
