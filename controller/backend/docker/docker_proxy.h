/* The proxies in the Docker CLI's config.json, which `docker run` gives to every container. */
#pragma once

#include "lib/json/json.h"

/* This decides what becomes of a proxy that has a password. */
enum proxy_user {
    PROXY_FOR_UNFENCED, /* it is given whole */
    PROXY_FOR_FENCED,   /* the password is left out, and the name filter adds it where it can */
    PROXY_FOR_SERVER, /* it is left out: an MCP server has no filter, and may show its variables */
};

/* Appends them to an array of NAME=value, in both letter cases. A name that is there stays. */
void docker_proxy_add(cJSON *env, enum proxy_user user);

/* An object with each URL, and the names that need no proxy, under its key. */
cJSON *docker_proxy_addresses(void);

/* Whether a password that the filter can give is among those URLs. */
bool docker_proxy_needs_filter(const cJSON *addresses);

/* Warns of each that it cannot give. */
void docker_proxy_check(cJSON *findings);

/* Keeps their passwords out of the audit trail, whatever a command prints. */
void docker_proxy_hide_credentials(void);
