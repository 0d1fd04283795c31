/*
 * Git on the host, for a folder. It runs no hook and no monitor, contacts no remote, and takes no
 * lock that it can do without. In Berth's own repositories it reads nobody's configuration.
 */
#pragma once

#include "controller/base/process.h"
#include "lib/io/stream.h"

#define GIT_ID_SIZE 65 /* in hex, with a terminator */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct local_git {
    const char *const *arguments;
    const char *folder;     /* one of the owner's, to run in; or else */
    const char *own;        /* a repository of Berth's */
    const char *quarantine; /* objects that stand in for those of `folder` */
    struct slice input;
    int in, out; /* if not 0, in place of `input` and `output` */

    struct buf output;
    int exit_code;

    struct process process;
    struct stream *talk;
    int errors;
};

void local_git_free(struct local_git *git);
#define AUTO_GIT CLEANUP(local_git_free)

/* The first fails with -EIO and git's complaint unless the exit code is 0. The second does not. */
int local_git_run(struct local_git *git, struct error *err);
int local_git_try(struct local_git *git, struct error *err);

/* For a conversation on git->talk. The second ends it, and fails as local_git_run does. */
int local_git_start(struct local_git *git, struct error *err);
int local_git_finish(struct local_git *git, struct error *err);

/* The output without its last newline. */
const char *local_git_line(struct local_git *git);

bool local_git_is_id(struct slice text);
