/* Finds the name that someone most likely meant. */
#pragma once

#include "lib/base/slice.h"

struct suggestion {
    const char *wanted;
    const char *best; /* NULL until a candidate is offered */
    size_t distance;
    bool is_close; /* a slip or an abbreviation, and not merely the least far */
};

/* Keeps `candidate`, which must outlive the suggestion, if it is the nearest so far. */
void suggest_offer(struct suggestion *suggestion, const char *candidate);

/* Edit distance, ignoring ASCII case. Only the first SUGGEST_LENGTH_MAX bytes of each count. */
#define SUGGEST_LENGTH_MAX 256
size_t suggest_distance(struct slice a, struct slice b);
