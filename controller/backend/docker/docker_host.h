/*
 * The addresses of the engine's host, which may be another machine. A helper on the host's network
 * lists them. Only the first caller waits for that: an old answer is given, and renewed meanwhile.
 */
#pragma once

#include "lib/json/json.h"

/* A list with commas, for the caller to free. */
int docker_host_addresses(char **list, struct error *err);

/* Has a container with this HostConfig know the host as FENCE_HOST_NAME, if the engine can. */
int docker_host_name_it(cJSON *host_config, struct error *err);

/* As note_use in struct backend: asks again once a minute, if a change could have been missed. */
void docker_host_note_use(void);
