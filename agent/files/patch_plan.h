/* The files that a patch touches, held in memory until all of it is known to apply. These block. */
#pragma once

#include "agent/files/change.h"
#include "agent/files/patch.h"

/* A file as it is on disk, and as the patch so far would leave it. */
struct draft {
    struct path path;
    char *identity; /* the same for two paths to one file */
    struct snapshot before;
    struct snapshot folder; /* one that is there in the file's place */
    struct version now;

    /* Git's renames and copies are of files as their commit found them, whatever their order. */
    struct version base;
    size_t commit;
    bool displaced; /* another has taken its name, so a rename must yet take `base` away */
};

struct plan {
    struct path base;
    struct draft *drafts[2 * PATCH_FILES_MAX];
    size_t count, bytes, commit;
};

void plan_release(struct plan *plan);

/* Finds the draft of a file, or starts one. The plan owns it. */
int plan_open(struct plan *plan, const char *name, bool follow, struct draft **found,
              struct error *err);

/* Both count the bytes against the plan's limit. */
int plan_spend(struct plan *plan, size_t bytes, struct error *err);
int plan_copy(struct plan *plan, struct version *to, const struct version *from, struct error *err);

int plan_fail_exists(const struct draft *draft, struct error *err);

/* Changes the files, appends their paths to the array, and a line for each to `summary`. */
int plan_commit(struct plan *plan, cJSON *paths, struct buf *summary, struct error *err);

/* As git does, removes the folders that the deletions have emptied, below the plan's base. */
void plan_prune(const struct plan *plan);
