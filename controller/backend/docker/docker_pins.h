/*
 * Keeping the images that workspaces were made on. An image with a tag outlives `docker system
 * prune`, so each gets one of this controller's own.
 */
#pragma once

#include "controller/backend/backend.h"

/* As in struct backend. The second also removes the volumes that were made for an image. */
int docker_pins_add(struct record *record, const struct rpc_progress *progress, struct error *err);
int docker_pins_keep_only(const char *const *ids, struct error *err);
