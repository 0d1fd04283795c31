/* A repository of the owner's: the folder's own, a submodule, or one that is nested in it. */
#pragma once

#include "controller/features/folder/folder.h"
#include "controller/features/folder/local_git.h"

struct owners_repository {
    char *top, *git_dir, *common_dir;
    bool is_sha256;
    char head[GIT_ID_SIZE]; /* "" if the branch is unborn */
    char *branch;           /* as "refs/heads/main"; NULL if the head is detached */
};

void repository_close(struct owners_repository *repository);
#define AUTO_REPOSITORY CLEANUP(repository_close)

/* Reads rev-parse's lines: the three places, and the format of ids. Close it even if false. */
bool repository_parse(const char *text, struct owners_repository *repository);

/* The one that `path` lies in. -ENOENT if there is none. */
int repository_open(const char *path, struct owners_repository *repository, struct error *err);

/* The one whose top is `inside` in /workspace. */
int repository_open_for(const struct folder *folder, const char *inside,
                        struct owners_repository *repository, struct error *err);

/* Starts one of the steps in agent/folder/steps.c for that repository, and takes `params`. */
int repository_start_step(const struct folder *folder, const char *inside, const char *step,
                          cJSON *params, struct stream **stream, struct error *err);

/* Ends its input, and gives what it has to say, for the caller to free. Its other output follows.
 */
int repository_hear_step(struct stream *stream, char **said, struct error *err);
