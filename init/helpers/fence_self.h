/* The fence of a workstation with no capabilities. It runs in a container with NET_ADMIN alone. */
#pragma once

#include "lib/base/error.h"

/* Fences this namespace's own traffic. With `release`, it then lets the waiting init go on. */
int fence_self(const char *user, char *const rules[], bool release, struct error *err);
