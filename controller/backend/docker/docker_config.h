/*
 * What a workstation's container is made of. Everything that crosses from the host into one is
 * decided here: its folders, the bundle, a few variables, and the owner's proxies.
 */
#pragma once

#include "controller/backend/backend.h"

#define DOCKER_NETWORK "berth"

/* The body of a request to create the container. Gets the image ready. */
int docker_config_make(const struct record *record, const struct rpc_progress *progress,
                       cJSON **config, struct error *err);

/* The back end's `describe_sources`. */
int docker_config_describe_sources(const struct record *record, struct buf *out, struct error *err);

/* Adds the record's memory and CPUs to a HostConfig, or to the body of an update. */
void docker_config_limit(cJSON *host, const struct record *record);
