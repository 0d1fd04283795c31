/* The proxies in the Docker CLI's config.json, which `docker run` gives to every container. */
#pragma once

#include "lib/json/json.h"

/*
 * Appends them to an array of NAME=value, in both letter cases. A name that is there stays. Behind
 * a fence, a password is left out wherever the name filter can give it to the proxy instead.
 */
void docker_proxy_add(cJSON *env, bool has_fence);

/* An object with each URL, and the names that need no proxy, under its key. */
cJSON *docker_proxy_addresses(void);

/* Whether such a password is among those URLs. */
bool docker_proxy_needs_filter(const cJSON *addresses);

/* Keeps their passwords out of the audit trail, whatever a command prints. */
void docker_proxy_hide_credentials(void);
