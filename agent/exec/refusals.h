/*
 * What the fence refused while a job ran. A refusal does not say whose it was, so each job that is
 * running gets it. The kernel queues them, and they are read only as a job starts, ends or is
 * reported, so they wake nobody.
 */
#pragma once

#include "agent/exec/refusal_packet.h"

#define REFUSALS_SHOWN_MAX 3

struct refusals {
    struct refusal first[REFUSALS_SHOWN_MAX];
    size_t count;
    bool has_more;
    LIST_ENTRY(refusals) link;
};

/* Takes the socket that init passed, if it did. */
void refusals_start(void);

/* Between these two, `refusals` collects. The second may be repeated. */
void refusals_watch(struct refusals *refusals);
void refusals_unwatch(struct refusals *refusals);

/* The sentence for a result, for the caller to free; or NULL. It tells of each only once. */
char *refusals_take(struct refusals *refusals);
