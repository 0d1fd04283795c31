/*
 * A number of bytes that fibers share, so that what they hold together has a limit. Each takes
 * its share before it allocates, and waits in order of arrival while there is too little left. A
 * share larger than the whole budget is granted alone.
 *
 * A fiber that holds a share must not wait for another of the same budget: all might do so at once.
 */
#pragma once

#include "lib/io/fiber.h"

/* Set `name` and `limit`, and zero the rest. */
struct budget {
    const char *name; /* what the bytes are for, as in "memory for file reads" */
    size_t limit;
    size_t used;
    struct fiber_lock line; /* held by the first of those who wait */
    struct waitq freed;
};

/* Zeroed is empty. It may be moved, with TAKE_SHARE. */
struct budget_share {
    struct budget *budget;
    size_t bytes;
};

#define AUTO_SHARE CLEANUP(budget_release)
#define TAKE_SHARE(variable) TAKE_VALUE(variable, (struct budget_share){0})

/* Fills the empty `share`. Fails only as a wait does. */
int budget_take(struct budget *budget, size_t bytes, struct budget_share *share, struct error *err);

/* Makes `share`, which is empty or of this budget, `bytes` in all, if there is room now. */
bool budget_try_grow(struct budget *budget, size_t bytes, struct budget_share *share);

/* Gives back all but `bytes`, for when less was needed than was feared. */
void budget_shrink(struct budget_share *share, size_t bytes);

void budget_release(struct budget_share *share);
