/* Finding the Docker engine, and giving it a Unix socket if it has none on this machine. */
#pragma once

#include "lib/json/json.h"

/* Zeroed is nowhere. */
struct engine_address {
    char *host;   /* as DOCKER_HOST would have it */
    char *socket; /* where to connect */
    bool is_remote;
};

/* From DOCKER_HOST, Docker's current context, the usual socket, or else the private engine. */
int engine_locate(struct engine_address *address, struct error *err);

/* What the Docker CLI needs as DOCKER_HOST to reach the same engine, or NULL. The caller frees it.
 */
char *engine_host_for_cli(void);

/* The entry of "proxies" in config.json that is for this engine, or NULL. The caller frees it. */
cJSON *engine_proxies(void);

/* Also ends whatever engine_locate started. */
void engine_forget(struct engine_address *address);

/* The error for a failed connection, which names the fix. */
int engine_unreachable(const struct engine_address *address, struct error *err);
