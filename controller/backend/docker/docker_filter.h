/*
 * A hardened workstation's name filter (lib/protocol/name_filter.h): a container in its network and
 * pid namespaces, which so ends with it, and then removes itself.
 */
#pragma once

#include "controller/base/record.h"

/* Starts it unless it runs. `details` is the workstation's container as the engine describes it. */
int docker_filter_start(const struct record *record, const cJSON *details, struct error *err);

/* Uses only id and generation. */
int docker_filter_remove(const struct record *record, struct error *err);
