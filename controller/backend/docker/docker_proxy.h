/* The proxies in the Docker CLI's config.json, which `docker run` gives to every container. */
#pragma once

#include "lib/json/json.h"

/*
 * Appends them to an array of NAME=value, in both letter cases. A name that is there stays. Behind
 * a fence, a password is left out. The name filter gives it to the proxy instead, where it can.
 */
void docker_proxy_add(cJSON *env, bool has_fence);

/* An object with each URL, and the names that need no proxy, under its key. */
cJSON *docker_proxy_addresses(void);

/* Whether a password that the filter can give is among those URLs. */
bool docker_proxy_needs_filter(const cJSON *addresses);

/* Warns of each that it cannot give. */
void docker_proxy_check(cJSON *findings);

/* Keeps their passwords out of the audit trail, whatever a command prints. */
void docker_proxy_hide_credentials(void);
