/* The fence on a Docker engine: set by berth-outer, in the workstation's container or a helper. */
#pragma once

#include "controller/backend/backend.h"

/*
 * Appends the words, if any, that make an exec in the record's runtime run inside. By the time that
 * it does, the runtime has today's fence.
 */
int docker_fence_begin_command(const struct record *record, cJSON *command, struct error *err);
