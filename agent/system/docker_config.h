/* The configuration that dockerd runs with: what suits this machine, under the user's own. */
#pragma once

#include "lib/json/json.h"

#include <netinet/in.h>

/* What init found. A field that is 0 or NULL is left to dockerd. */
struct docker_facts {
    int64_t mtu;
    struct in_addr block; /* a /16 for nested networks */
    const char *cgroup_parent;
    const char *storage_driver;
    bool sets_network_defaults; /* dockerd knows "default-network-opts" */
};

/* Lays a daemon.json over `config`: objects are merged, and any other value replaces. */
int docker_config_overlay(cJSON *config, struct slice text, struct error *err);

/* Fills in what the user has not set, and adds the socket that init holds. */
void docker_config_complete(cJSON *config, const struct docker_facts *facts);

/* The workstation's address on the default bridge, if the configuration fixes one. */
bool docker_config_bridge_address(const cJSON *config, struct in_addr *address);
