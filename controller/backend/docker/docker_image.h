/* Images on the host's engine. */
#pragma once

#include "controller/backend/backend.h"

#define IMAGE_ID_MAX 128

#define PIN_REPOSITORY "berth-pinned" /* see docker_pins.h */

struct docker_image {
    char id[IMAGE_ID_MAX];
    const char *name; /* set for Berth's own alone */
    bool has_bundle;  /* it was built from Berth's Dockerfile */
    bool is_starter;  /* and has only stand-ins for the heavy parts */
    int64_t bytes;
    bool pinned_here, pinned_elsewhere;
    bool is_private; /* it was made of a workspace's container, and nobody has given it a name */
};

/* All of them, for a name: a few can be made to match those of another image. */
const char *docker_image_digits(const char *id);

/* From what the engine says of an image. An entry of its list tells only the id and the pins. */
struct docker_image docker_image_read(const cJSON *details);

/* Fails with -ENOENT if the engine lacks it. */
int docker_image_inspect(const char *name, struct docker_image *image, struct error *err);

enum image_asker {
    IMAGE_FOR_WORKSPACE, /* an assistant may have named it, so a pull keeps the disk's reserve */
    IMAGE_FOR_OWNER,
};

/* Pulls the image if the engine lacks it. `progress` may be NULL. */
int docker_image_get(const char *name, enum image_asker asker, const struct rpc_progress *progress,
                     struct docker_image *image, struct error *err);

/* Berth's own image, from which the bundle and small chores come. It is loaded if need be. */
int docker_image_own(struct docker_image *image, struct error *err);

/* The same, but it fails with -ENOENT if the engine lacks it. */
int docker_image_find_own(struct docker_image *image, struct error *err);

/* `name` may end in a tag. */
int docker_image_tag(const char *id, const char *name, struct error *err);

int docker_image_list(cJSON *images, struct error *err);

/* Reads a pull's events. A pull that fails has still answered 200, and says so in one of them. */
int docker_image_follow_pull(const char *name, struct stream *events,
                             const struct rpc_progress *progress, struct error *err);
