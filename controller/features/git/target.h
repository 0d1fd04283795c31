/* The repository inside and the remote that a call of git_fetch or git_push means. */
#pragma once

#include "controller/features/git/admit.h"
#include "controller/features/git/inside.h"

/* clang-format off */
#define PARAMS_TARGET                                                                              \
    {"cwd", PARAM_STRING, .description = "The repository, if not /workspace."},                    \
    {"remote", PARAM_STRING, .description = "Default: origin."}
/* clang-format on */

struct target {
    struct workspace *workspace; /* awake */
    char *cwd;                   /* the top of the working tree; NULL for /workspace */
    const char *remote;
    struct git_url url;
    enum admission admission; /* it may at least be read */
};

/* Origin in /workspace is the recorded remote, whatever the repository itself says. */
int target_of_call(struct call *call, struct target *target, struct error *err);

void target_free(struct target *target);
#define AUTO_TARGET CLEANUP(target_free)

struct inside_step target_step(const struct target *target, const char *name, const char *branch);
