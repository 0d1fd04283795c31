/* Commits between the owner's repositories and their copies in a workspace. */
#pragma once

#include "controller/features/folder/folder.h"

/*
 * Makes the branch berth/NAME of what is checked out in the workspace, in each repository that has
 * anything new. Objects wait in quarantine until git has checked them, and only those that the
 * branch needs leave it. Adds to the report's "branches", "review" and "notes".
 */
int commits_pull(struct folder *folder, cJSON *report, struct error *err);

/* Sends what the owner has committed since. Adds to the report's "notes". */
int commits_send(struct folder *folder, cJSON *report, struct error *err);
