/* The fence on a Docker engine: set by berth-outer, in the workstation's container or a helper. */
#pragma once

#include "controller/backend/backend.h"

/* Whether its profile and its runtime admit one. */
bool docker_fence_is_possible(const struct record *record);

/* Adds what the fence needs to a finished configuration, which has the bundle's mount. */
int docker_fence_configure(const struct record *record, cJSON *config, struct error *err);

/* Whether a container, as the engine describes it, has a network and no fence. */
bool docker_fence_is_missing(const cJSON *details);

/*
 * Appends the words, if any, that make an exec in the record's runtime run inside. By the time that
 * it does, the runtime has today's fence.
 */
int docker_fence_begin_command(const struct record *record, cJSON *command, struct error *err);

/* The back end's `fence` and `take_network_log`. */
int docker_fence_set(const struct record *record, struct error *err);
int docker_fence_take_log(const struct record *record, struct buf *report, struct error *err);
