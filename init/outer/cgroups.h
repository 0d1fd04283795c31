/*
 * The workstation's cgroup: one of its own, below the container's, whose limits it cannot reach.
 * On v1 that is one in each hierarchy.
 */
#pragma once

#include "lib/base/error.h"

/* With the host's privilege: makes it, with a copy of the limits for programs that look for them.
 */
int cgroups_delegate(struct error *err);

/* With that privilege, later: changes the copy. Both are numbers as the kernel takes them. */
int cgroups_limit(const char *memory, const char *cpu_quota, struct error *err);

/* In the workstation's first process: joins it, and makes it the root of what can be seen. */
int cgroups_join(struct error *err);

/* In that process, once it has its root: mounts each hierarchy in its usual place. */
int cgroups_mount(struct error *err);
