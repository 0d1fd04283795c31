/*
 * Git on the host. It runs only in the controller's own bare repositories, reads no system or
 * global configuration, and gets the token through its environment, only to contact a remote.
 */
#pragma once

#include "controller/features/git/remote.h"
#include "lib/mcp/rpc.h"

/* The address under which git reaches `talk`, in a run with `talks_as_remote`. */
#define GIT_TALK_URL "fd::3"

#define GIT_ARGS(...) ((const char *const[]){"git", __VA_ARGS__, NULL})

struct git_run {
    const char *const *argv;
    const char *repository; /* NULL only to make one */
    const struct git_remote *remote;
    const struct rpc_progress *progress;
    const struct rpc_progress *messages; /* gets the remote's own lines, in place of `errors` */
    struct slice input;
    bool stores; /* it is stopped, with -ENOSPC, before it takes from the disk's reserve */
    const char *object_format; /* for a clone of an empty repository */

    /* Converses with git on its standard input and output, in place of `output` being filled. */
    int (*talk)(struct stream *git, void *context, struct error *err);
    void *context;
    bool talks_as_remote;

    int exit_code;
    struct buf output, errors; /* the token is masked, and progress is left out */
};

void git_run_free(struct git_run *run);
#define AUTO_RUN CLEANUP(git_run_free)

/* An exit code other than 0 is no failure of this. */
int git_run(struct git_run *run, struct error *err);

/* Here it is: -EIO, with git's complaint and any advice. */
int git_run_checked(struct git_run *run, struct error *err);

/* Fails if that much more in <data>/git would come close to the disk's reserve. */
int git_check_room(int64_t bytes, struct error *err);

/* The output without its last newline, valid as long as the run is. */
const char *git_run_line(struct git_run *run);
