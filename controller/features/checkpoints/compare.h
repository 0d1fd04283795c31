/* What differs between two checkpoints, and which two a caller means. For a thread, as db.h is. */
#pragma once

#include "controller/features/checkpoints/versions.h"

#define COMPARE_PATHS_MAX 256

struct selection {
    int64_t first, last; /* the checkpoints whose states are compared */
    int64_t step;        /* if not 0, only the paths that this step changed */
    struct buf paths;    /* if any, only these: a FRAME_SCOPE for each */
};

void selection_release(struct selection *selection);
#define AUTO_SELECTION CLEANUP(selection_release)

/* From a tool's argument, which may be NULL. */
int selection_set_paths(struct selection *selection, const cJSON *paths, struct error *err);

/* The checkpoint that has this number or name. */
int selection_find(struct db *db, const char *text, int64_t *checkpoint, struct error *err);

/* Selects all that a cause has changed; or the last call that changed anything of the paths. */
int selection_of_cause(struct db *db, const char *cause, struct selection *selection,
                       struct error *err);
int selection_of_last_call(struct db *db, struct selection *selection, struct error *err);

/*
 * Visits each path that differs, in order. A side that lacks it has the id 0. With `above`, so are
 * the folders that the selected paths lay in. The visitor may write, but not compare.
 */
typedef void compare_visitor(const struct version *before, const struct version *after,
                             void *context);
void compare_each(struct db *db, const struct selection *selection, bool above,
                  compare_visitor *visit, void *context);

/* The `changed` of a result: counts, a few names, and what has no copy. Empty if nothing differs.
 */
cJSON *compare_summarize(struct db *db, const struct selection *selection);

/* Sets `unsaved` and `unsavedCount`: of the files born in that checkpoint, or with 0, in any. */
void compare_add_unsaved(struct db *db, int64_t born, size_t named_max, cJSON *object);
