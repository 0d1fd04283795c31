/*
 * Gives a workspace a .git for one of the owner's repositories. It is built anew in Berth's own
 * folder, from branches, tags, the index and any merge or rebase in progress, and has only the
 * objects that those reach. So stashes, reflogs, dropped commits and other worktrees stay behind,
 * with any key that they hold, and so do hooks and nearly all of the configuration.
 */
#pragma once

#include "controller/features/folder/repository.h"

/* `inside` is the repository's path in /workspace. Adds to the report's "leftOut". */
int git_dir_send(const struct folder *folder, const struct owners_repository *repository,
                 const char *inside, cJSON *report, struct error *err);
