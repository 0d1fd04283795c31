/* What the git tools share: finding the repository, and asking git about it. */
#pragma once

#include "agent/exec/job.h"
#include "agent/files/path.h"
#include "lib/mcp/tool.h"

/* The most names or commits that a reply lists. It counts the rest. */
#define GIT_LISTED_MAX 20

#define PARAM_REPOSITORY                                                                           \
    {                                                                                              \
        "cwd", PARAM_STRING, .description = "The repository, if not /workspace."                   \
    }

/*
 * A query writes nothing, and so never takes the index's lock from under a command that is running.
 * Git diff heeds only the second option.
 */
#define GIT_READ_ONLY "git", "--no-optional-locks", "-c", "diff.autoRefreshIndex=false"
#define GIT_QUERY(...) ((const char *const[]){GIT_READ_ONLY, __VA_ARGS__, NULL})

/* Both have their links resolved. */
struct repository {
    struct path cwd;
    char top[PATH_MAX]; /* of the working tree */
};

/* The one that holds the call's `cwd`. */
int repository_find(const struct call *call, struct repository *repository, struct error *err);

/* Fills the empty `out` with a query's output. Fails with -EIO and git's first words if git does.
 */
int repository_query(const char *cwd, const char *const *argv, struct buf *out, struct error *err);

/* The `git` part of the status. It takes a few seconds at most, and never fails. */
cJSON *git_status(void);
