/* Containers on the host's engine: what the parts of the Docker back end share. */
#pragma once

#include "controller/backend/backend.h"

#define NAMED_ID_DIGITS 13 /* the first two groups of a UUID */

/* The name of a workspace's runtime, for the caller to free. */
char *docker_container_name(const char *workspace_id, int64_t generation);

/* Creates the container under its name, with the labels by which it is found again. */
int docker_container_create(const char *workspace_id, int64_t generation, cJSON *config,
                            struct error *err);

/* `action` is what follows the container's name in the path, such as "/start". */
int docker_container_call(const char *method, const char *workspace_id, int64_t generation,
                          const char *action, const cJSON *body, cJSON **reply, struct error *err);

int docker_container_remove(const char *workspace_id, int64_t generation, struct error *err);
int docker_container_remove_named(const char *name, struct error *err);

/*
 * Starts `command` in the record's runtime, and returns the engine's frames of its output. `path`,
 * unless NULL, becomes where to ask the engine how it ended, for the caller to free.
 */
int docker_container_start_exec(const struct record *record, const cJSON *command, bool with_input,
                                char **path, struct stream **framed, struct error *err);

/* The same, for its standard input and output. */
int docker_container_exec(const struct record *record, const cJSON *command, struct stream **stream,
                          struct error *err);

/* Appends to a HostConfig's Mounts, and returns the new entry. */
cJSON *docker_add_mount(cJSON *mounts, const char *type, const char *source, const char *target);

int docker_server_start(const struct image_server *server, struct stream **stream,
                        struct error *err);
