/* Builds the tree that lib/linux/cgroup.h describes. Nothing is written above init's own cgroup. */
#pragma once

#include "lib/base/error.h"

/* Also moves init into CGROUP_SYSTEM. On failure there is no tree. */
int cgroups_build(struct error *err);

/* Replaces CGROUP_JOBS, once it has been killed, with an empty one. */
void cgroups_renew_jobs(void);
