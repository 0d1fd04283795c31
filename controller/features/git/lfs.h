/* Git LFS. The broker carries git's objects alone, and a pointer is no use without its file. */
#pragma once

#include "controller/features/git/staging.h"

/* Fails, naming a file, if the staged commits bring a pointer that the remote does not have. */
int lfs_check(const struct staging *staging, struct error *err);
