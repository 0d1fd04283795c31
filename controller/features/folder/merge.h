/*
 * Brings one side's changes into the other's files, three ways. `berth pull --apply` and `berth
 * sync` are this, in opposite directions.
 *
 * Once a change has arrived, in whatever form, the giver's version becomes that file's base. The
 * base is stored last, so after a kill the same merge is only made again.
 */
#pragma once

#include "controller/features/folder/exchange.h"

/* What one side has changed since the base. Zeroed is empty. */
struct offer {
    enum place from;
    struct items base, changes;
};

void offer_free(struct offer *offer);
#define AUTO_OFFER CLEANUP(offer_free)

/* Adds to the report's "leftOut". */
int merge_read_offer(struct folder *folder, enum place from, struct offer *offer, cJSON *report,
                     struct error *err);

/* Adds to "changes", "conflicts" and "refused". */
int merge_take_offer(struct folder *folder, const struct offer *offer, cJSON *report,
                     struct error *err);
