/*
 * The paths that may have changed since the last checkpoint, each with all that lies below it.
 * The set has a bounded size: when it would outgrow that, folders take the place of what they hold.
 */
#pragma once

#include "lib/protocol/checkpoint.h"

/* Zeroed is empty. */
struct suspects {
    struct buf records; /* frames, whose type is a letter of suspects.c */
    size_t last;        /* where the newest begins */
};

void suspects_free(struct suspects *suspects);

/* `written`: it was open for writing, so its times and size do not prove that it is unchanged. */
void suspects_add(struct suspects *suspects, struct slice path, bool written);
void suspects_add_all(struct suspects *suspects, const struct suspects *more);

/* Sorts the paths, and drops those that lie below another. */
void suspects_tidy(struct suspects *suspects);

/* Walks a set. Start with *rest as its records. */
bool suspects_next(struct slice *rest, struct slice *path, bool *written);
