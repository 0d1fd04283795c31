/*
 * Which repositories, besides its own, a workspace may read with the owner's token: those that the
 * remote's history names as submodules. A workstation's word counts for nothing, even once pushed.
 */
#pragma once

#include "controller/features/git/staging.h"

/* Reads "KEY\nADDRESS" as git gives it from .gitmodules. False unless it is on the parent's host.
 */
bool submodules_parse_entry(const struct git_url *parent, struct slice entry, struct git_url *url);

/* Returns 1 if `wanted` is such a submodule of `parent`, or of a submodule of it, or 0. */
int submodules_include(const struct workspace *workspace, const struct git_url *parent,
                       const struct git_url *wanted, struct error *err);

/*
 * Before `tips`, an id on each line, are sent to `parent`: stores the submodules that they are the
 * first to name. That outlasts the workspace, as the commits do.
 */
int submodules_note_pushed(const struct staging *staging, const struct git_url *parent,
                           struct slice tips, struct error *err);
