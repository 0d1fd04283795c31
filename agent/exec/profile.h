/*
 * The agent's own environment, as the login profile and ~/.bashrc leave it. A shell reads those
 * files once, and again whenever one of them has changed.
 */
#pragma once

#include "lib/base/slice.h"

#define PROFILE_EXPORTS_MAX (1 * MIB)

/* Waits if the files must be read. Lends NAME=value strings until the next wait. */
int profile_refresh(struct slice *variables);

/* Changes a variable of the agent's own, without reading the files again. */
void profile_set(const char *name, const char *value);

/* Why the files could not be read the last time, or NULL. */
const char *profile_problem(void);
