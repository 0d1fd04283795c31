/* The steps that the agent takes in the workspace's own repository. See agent/git/steps.c. */
#pragma once

#include "controller/features/git/git.h"
#include "controller/features/git/url.h"

/* The exit code of a step that has changed nothing, since the repository does not suit the remote.
 */
#define INSIDE_UNSUITED 3

struct inside_step {
    const char *name;
    const struct git_url *url;
    const char *branch, *commit, *object_format;
    const char *cwd, *remote; /* if not /workspace and origin */
    const char *oids;         /* of objects in Git LFS */
    const struct rpc_progress *progress;
    bool just_fetched; /* the mirror is up to date, so a fetch need not ask the remote again */

    int64_t exit_code;
    char *output, *errors; /* a workstation's words */
};

void inside_step_free(struct inside_step *step);
#define AUTO_STEP CLEANUP(inside_step_free)

/* The second fails with the step's complaint if its exit code is not 0. */
int inside_run(struct workspace *workspace, struct inside_step *step, struct error *err);
int inside_run_checked(struct workspace *workspace, struct inside_step *step, struct error *err);

/* Keeps what fits of a step's output, and marks a cut. */
void inside_copy_warning(struct slice output, char warning[GIT_WARNING_MAX]);
