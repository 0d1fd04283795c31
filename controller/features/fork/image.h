/*
 * The image of a workspace that comes from an archive. No engine is ever given the archive's own:
 * where this machine lacks it, its files are unpacked beside the system, which then lies on those.
 * So an archive runs only in a container of an image that workspace_create could have asked for.
 */
#pragma once

#include "controller/features/fork/manifest.h"
#include "lib/mcp/rpc.h"

struct image_search {
    const struct manifest *manifest;
    bool is_fresh; /* the archive's system is not to run, so any image will do */
    const struct rpc_progress *progress;
    cJSON *notes;
};

/* Sets the record's image and image_id. Returns whether the archive's image is to be unpacked. */
int image_choose(struct record *record, const struct image_search *search, struct error *err);
