/*
 * What the fence refused while a job ran. A refusal does not say whose it was, so each job that is
 * running gets it. The kernel queues them, and they are read only as a job starts, ends or is
 * reported, so they wake nobody.
 */
#pragma once

#include "lib/dns/name.h"
#include "lib/protocol/name_filter.h"

#define REFUSALS_SHOWN_MAX 3
#define REFUSAL_TARGET_SIZE (DNS_NAME_SIZE + sizeof(":65535"))

struct refusals {
    char first[REFUSALS_SHOWN_MAX][REFUSAL_TARGET_SIZE]; /* as the owner would allow them */
    size_t count;
    bool has_more;
    char note[FILTER_NOTE_MAX + 1]; /* the first that came */
    LIST_ENTRY(refusals) link;
};

/* Takes the socket that init passed, if it did. */
void refusals_start(void);

/* From now on, also takes what the name filter tells. It may be repeated. */
void refusals_hear_filter(void);

/* Adds a sentence for each job that is running. */
void refusals_note(const char *note);

/* Between these two, `refusals` collects. The second may be repeated. */
void refusals_watch(struct refusals *refusals);
void refusals_unwatch(struct refusals *refusals);

/* The sentence for a result, for the caller to free; or NULL. It tells of each only once. */
char *refusals_take(struct refusals *refusals);
