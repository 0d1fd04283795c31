/* A container in which berth-outer builds the boundary: see lib/protocol/outer.h. */
#pragma once

#include "controller/backend/backend.h"

/* A new name for the folder in which everything is mounted, for the caller to free. */
char *docker_outer_new_folder(void);

/* Where to mount something: at `name` in `folder`, or with no folder at `usual`. The caller frees
 * it. */
char *docker_outer_target(const char *folder, const char *name, const char *usual);

/* Makes berth-outer the container's first process, and mounts the image's owners layer. */
int docker_outer_configure(const struct record *record, const char *folder, cJSON *config,
                           struct error *err);

/* Whether the container that the engine describes in `details` runs berth-outer. */
bool docker_outer_runs_in(const cJSON *details);

/* Appends the words, if any, that make an exec in the record's runtime run inside. */
int docker_outer_begin_command(const struct record *record, cJSON *command, struct error *err);

/* Gives the workstation's own cgroup the record's memory and CPUs. */
int docker_outer_limit(const struct record *record, struct error *err);

/* After a start: waits while the owners layer is made, which for a large image takes minutes. */
int docker_outer_await(const struct record *record, const struct rpc_progress *progress,
                       struct error *err);
