/*
 * The environment is the image's, and the C library reads it before main does. So this program
 * starts with an empty one.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

/* Takes back what the process was started with. Only for one that is not the privileged half. */
int environment_restore(struct error *err);

/* Only for a variable that every back end sets, so that it is never the image's. */
struct slice environment_find(const char *name);
