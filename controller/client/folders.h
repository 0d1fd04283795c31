/* For a verb that works in a folder's workspace. One feature does the work, and any may ask. */
#pragma once

#include "controller/base/feature.h"

struct folder_request {
    const char *folder; /* as it was typed; NULL for the current one */
    const char *name;   /* of the workspace, for several on one folder; NULL for its usual one */
    const cJSON *arguments; /* further ones for workspace_create, used only if it is made */
};

struct folder_workspace {
    char *id, *name;
    char *cwd; /* the folder's path below /workspace, if it is part of a repository; or NULL */
    bool is_new;
};

void folder_workspace_free(struct folder_workspace *workspace);
#define AUTO_FOLDER_WORKSPACE CLEANUP(folder_workspace_free)

/*
 * Finding one costs a single request, runs no git and starts nothing. Making one copies the folder
 * in, with the paths of any --include that the verb has, and says so on standard error.
 */
int folders_find_or_make(const struct cli *cli, const struct folder_request *request,
                         struct folder_workspace *workspace, struct error *err);

/* Says on standard error what has changed in it, what to read first, and how to take it. */
int folders_print_summary(const struct cli *cli, const char *workspace, struct error *err);

/* What that feature provides. */
struct folders {
    __typeof__(folders_find_or_make) *find_or_make;
    __typeof__(folders_print_summary) *print_summary;
};
