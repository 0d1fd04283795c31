/*
 * A connection to the agent that passes through none of the engine's processes, for an engine on
 * this kernel.
 *
 * The controller does not dial a socket of the workstation's, which could be swapped for a link to
 * one of the host's. It listens, for a moment, in a folder that only this runtime has, read-only,
 * and asks the agent to call back.
 */
#pragma once

#include "controller/backend/backend.h"
#include "controller/backend/docker/engine.h"

/* If the runtime can use such a folder, makes it and appends it to a HostConfig's Mounts. */
int docker_direct_mount(const struct record *record, const struct engine_info *engine,
                        const char *target, cJSON *mounts, struct error *err);

/* Whether the folder was made. Even so, the host's policy may keep the agent from connecting. */
bool docker_direct_is_offered(const struct record *record);

/* Asks over `relay`, which is of no further use afterwards. */
int docker_direct_connect(const struct record *record, struct stream *relay, struct stream **stream,
                          struct error *err);

/* Makes the folder again, for a runtime that will not start without it. */
int docker_direct_mend(const struct record *record, struct error *err);

void docker_direct_remove(const struct record *record);

/* Removes the folders that were made for containers that never came to be. */
void docker_direct_tidy(const struct runtime *runtimes, size_t count);
