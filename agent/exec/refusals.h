/*
 * What the fence refused while a job ran. A refusal does not say whose it was, so each job that is
 * running gets it. The kernel queues them, and they are read only as a job starts, ends or is
 * reported, so they wake nobody.
 */
#pragma once

#include "lib/base/slice.h"

#include <sys/queue.h>

struct refusals {
    struct refused *refused; /* NULL while there is nothing to tell; from malloc */
    LIST_ENTRY(refusals) link;
};

/* Takes the socket that init passed, if it did. */
void refusals_start(void);

/* From now on, also takes what the name filter tells. It may be repeated. */
void refusals_hear_filter(void);

/* Adds a sentence for each job that is running. */
void refusals_note(const char *note);

/* Adds one of the filter's messages: a target, a newline and a sentence. Either may be empty. */
void refusals_add_message(struct slice message);

/* Hands what is queued to the jobs that are running. Call it before another's work can begin. */
void refusals_read(void);

/* Between these two, `refusals` collects. The second may be repeated. */
void refusals_watch(struct refusals *refusals);
void refusals_unwatch(struct refusals *refusals);

/* The sentence for a result, for the caller to free; or NULL. The second tells of each only once.
 */
char *refusals_describe(const struct refusals *refusals);
char *refusals_take(struct refusals *refusals);
