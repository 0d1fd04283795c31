/* Containers on the host's engine: what the parts of the Docker back end share. */
#pragma once

#include "controller/backend/backend.h"

/* The name of a workspace's runtime, for the caller to free. */
char *docker_container_name(const char *workspace_id, int64_t generation);

/* Creates the container under its name, with the labels by which it is found again. */
int docker_container_create(const char *workspace_id, int64_t generation, cJSON *config,
                            struct error *err);

/* `action` is what follows the container's name in the path, such as "/start". */
int docker_container_call(const char *method, const char *workspace_id, int64_t generation,
                          const char *action, const cJSON *body, cJSON **reply, struct error *err);

int docker_container_remove(const char *workspace_id, int64_t generation, struct error *err);

/* Starts `command` in the record's runtime, and returns its standard input and output. */
int docker_container_exec(const struct record *record, const cJSON *command, struct stream **stream,
                          struct error *err);

/* Appends to a HostConfig's Mounts, and returns the new entry. */
cJSON *docker_add_mount(cJSON *mounts, const char *type, const char *source, const char *target);

/*
 * Runs a command as root in a short-lived, unprivileged container of Berth's own image, with no
 * network: for files that the controller's user cannot touch. With no command, it is only created.
 */
int docker_run_chore(const char *const *argv, const cJSON *mounts, struct error *err);

/* The same in that image, which must be Berth's own. Returns the command's exit status. */
int docker_run_once(const char *image_id, const char *const *argv, const cJSON *mounts,
                    struct error *err);

int docker_server_start(const struct image_server *server, struct stream **stream,
                        struct error *err);
