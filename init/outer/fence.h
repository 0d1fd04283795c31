/* The fence's rules. lib/protocol/fence.h says what a RULE is; a list ends with NULL or "--". */
#pragma once

#include "lib/base/error.h"

/*
 * Fences what comes in on `link`, which leads to the workstation. Only DNS passes until fence_set.
 * `resolver_file` must be the engine's own, with nothing running that could have changed it.
 */
int fence_build(unsigned link, const char *resolver_file, struct error *err);

/* Replaces the rules of that fence. */
int fence_set(char *const rules[], struct error *err);

/*
 * In a helper, with NET_ADMIN alone: fences this namespace's own traffic, for a workstation that
 * has no capabilities and runs as `user`. With `release`, it then lets init go on.
 */
int fence_self(const char *user, char *const rules[], bool release, struct error *err);
