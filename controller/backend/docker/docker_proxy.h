/* The proxies in the Docker CLI's config.json, which `docker run` gives to every container. */
#pragma once

#include "lib/json/json.h"

/* Appends them to an array of NAME=value, in both letter cases. A name that is there stays. */
void docker_proxy_add(cJSON *env);

/* An object with each URL, and the names that need no proxy, under its key. */
cJSON *docker_proxy_addresses(void);

/* Keeps their passwords out of the audit trail, whatever a command prints. */
void docker_proxy_hide_credentials(void);
