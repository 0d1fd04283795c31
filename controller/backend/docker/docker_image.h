/* Images on the host's engine, and the bundle that makes any of them a workstation. */
#pragma once

#include "controller/backend/backend.h"

#define IMAGE_ID_MAX 128

struct docker_image {
    char id[IMAGE_ID_MAX];
    bool has_bundle; /* it was built from Berth's Dockerfile */
};

/* Pulls the image if the engine lacks it. `progress` may be NULL. */
int docker_image_get(const char *name, const struct rpc_progress *progress,
                     struct docker_image *image, struct error *err);

/* Berth's own image, from which the bundle and small chores come. */
int docker_image_own(struct docker_image *image, struct error *err);

/* The name of a volume that holds the bundle, for the caller to free. */
int docker_image_bundle_volume(char **volume, struct error *err);

int docker_image_list(cJSON *images, struct error *err);

/* Reads a pull's events. A pull that fails has still answered 200, and says so in one of them. */
int docker_image_follow_pull(const char *name, struct stream *events,
                             const struct rpc_progress *progress, struct error *err);
