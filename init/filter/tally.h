/* What the filter tells: counts for the owner, and the words for a command's result. */
#pragma once

#include "init/filter/place.h"
#include "lib/base/buf.h"

enum outcome {
    OUTCOME_REACHED,
    OUTCOME_REFUSED,
    OUTCOME_FAILED, /* it was allowed, and did not answer */
    OUTCOMES,
};

void tally_count(enum outcome outcome, const struct place *place);

/* Appends the report (lib/protocol/name_filter.h), and starts counting afresh. */
void tally_take(struct buf *report);

void tally_set_agent(const struct sockaddr_in *address);

/* Call it before the client learns of its failure, so that this is there when its command ends. */
void tally_tell_agent(const char *to_allow, const char *note);

/* Takes an NFLOG socket, in place of any earlier one, and counts what the kernel refuses. */
void tally_watch_kernel(int log);
