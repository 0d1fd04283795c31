/* Which repositories, besides its own, a workspace may read with the owner's token. */
#pragma once

#include "controller/features/git/mirror.h"

/*
 * Returns 1 if the remote's own history of `parent`, or of a submodule of it, names `wanted` as a
 * submodule, or 0. What the workstation's copy says counts for nothing.
 */
int submodules_include(const struct workspace *workspace, const struct git_url *parent,
                       const struct git_url *wanted, struct error *err);
