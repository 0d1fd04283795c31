/* Which paths of a side count, by git's rules in each repository, and by the owner's includes. */
#pragma once

#include "lib/folder/side.h"

/* Adds to `paths`, some of which may not exist. ITEM_REPOSITORY and its kin go to `wire`. */
int listing_make(const struct side *side, struct items *paths, struct wire *wire,
                 struct error *err);
