/*
 * A new workspace that gets all its files from elsewhere: a fork, or one from an archive.
 *
 * They are copied in its first start, while its record says that it is `filling`. A controller that
 * finds it so knows from its own table that the copy was cut short, and fails that start, after
 * which the workspace is erased like any that never came up.
 */
#pragma once

#include "controller/workspace/workspace.h"

struct copy {
    bool is_copy;
    char *source_id; /* of a fork */
    cJSON *notes;    /* sentences for whoever made it */

    /* Until it is called, with the lock held. It calls copy_begin and copy_finish. */
    int (*fill)(struct workspace *workspace, const struct rpc_progress *progress,
                struct error *err);
    cJSON *asked;      /* the arguments of a fork */
    struct load *load; /* or the archive, which is the loader's */
};

struct copy *copy_of(const struct workspace *workspace);

/* A name for the record's system, for the caller to free; NULL if the settings let none be used. */
char *copy_name_system(const struct record *record);

/* Makes `next` the workspace's record, within the owner's limits, and gives it empty storage. */
int copy_begin(struct workspace *workspace, const struct record *next, struct error *err);

/* Once its files are there. `result` is the copier's. */
int copy_finish(struct workspace *workspace, const cJSON *traits, const cJSON *result,
                struct error *err);

/* These are as in struct feature. */
int copy_load_all(struct error *err);
int copy_created(struct workspace *workspace, const cJSON *arguments, struct error *err);
int copy_starting(struct workspace *workspace, const struct rpc_progress *progress,
                  struct error *err);
void copy_pruned(struct workspace *workspace);
void copy_tell_notes(const struct workspace *workspace, enum view view, cJSON *object);
void copy_free(void *part);
