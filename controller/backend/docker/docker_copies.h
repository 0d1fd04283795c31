/*
 * `docker system prune --all` deletes even a pinned image, once it has removed a stopped
 * workspace's container. So the data folder has a copy of each image that a system needs, and of
 * Berth's own, without which nothing starts:
 *
 *     images/v1/DIGITS/      what `docker save` gave, unpacked; copies share layers by hard links
 *     images/v1/own-NAME     a link to the copy of Berth's own image, which had that name
 */
#pragma once

#include "controller/backend/backend.h"

/* As copy_images in struct backend. */
int docker_copies_keep_only(const char *const *ids, struct error *err);

/* These give the engine an image back, or fail with -ENOENT if there is no copy. */
int docker_copies_load(const char *id, const struct rpc_progress *progress, struct error *err);
int docker_copies_load_own(struct error *err);
int docker_copies_load_named(const char *name, struct error *err); /* if our own had that name */
