/*
 * The untracked files that a commit could take, sorted into ordinary ones and secrets. A commit
 * adds the ordinary ones by name, so a file that appears after the sorting is never taken unseen.
 */
#pragma once

#include "agent/project/repository.h"

/* Lists of bytes hold names from the top of the working tree, each followed by a NUL. */
struct new_files {
    struct repository repository;
    cJSON *named;         /* the call's `paths` */
    struct buf pathspecs; /* for what is to be committed, less the secrets */
    struct buf status;    /* git's entries for those */
    int64_t deadline;
    struct buf ordinary, secrets, repositories;
};

void new_files_free(struct new_files *files);

/* Reads the call's `cwd` and `paths`. */
int new_files_open(const struct call *call, struct new_files *files, struct error *err);

/* Takes the next new file from `git status --porcelain -z`. A NUL follows its name. */
bool new_files_next(struct slice *status, struct slice *name);

/* A secret that is itself among `paths` counts as ordinary. One in a folder that is, does not. */
int new_files_sort(struct new_files *files, struct error *err);

/* `start` and then the pathspecs, in one allocation for the caller to free. */
const char **new_files_command(const struct new_files *files, const char *const *start);

/* Names in a RUN what was left out. */
void new_files_describe(const struct new_files *files, cJSON *run);
