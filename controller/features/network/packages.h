/*
 * The set `packages`: the hosts that the package managers of the owner's image fetch from.
 *
 * Each manager fetches one small package in a new sandbox of that image, whose allow-list admits
 * every name, and the name filter tells where it went. So mirrors and redirects need no knowledge
 * here, and nothing that a workspace has changed plays a part.
 */
#pragma once

#include "controller/base/record.h"

/* Appends what was learnt for BERTH_IMAGE. */
int packages_list(cJSON *targets, struct error *err);

/* Whether nothing has been learnt for it, and no attempt has just failed. */
bool packages_are_due(void);

/* Unless `anew`, it does nothing if another call has learnt them meanwhile. */
int packages_learn(bool anew, struct error *err);

/* Whether this is that sandbox. */
bool packages_is_learner(const struct record *record);
