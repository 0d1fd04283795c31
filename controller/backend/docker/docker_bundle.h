/* The bundle: Berth's programs, in a volume that every workstation mounts in place of its image's.
 */
#pragma once

#include "controller/base/record.h"

/* Appends the read-only mount to a HostConfig's Mounts, once the volume is known to be whole. */
int docker_bundle_mount(const struct record *record, const char *target, cJSON *mounts,
                        struct error *err);
