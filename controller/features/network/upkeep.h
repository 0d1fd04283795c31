/* Keeps each running workstation's fence as the owner's lists and secrets have it today. */
#pragma once

#include "controller/workspace/workspace.h"

/* The feature's part of a workspace. */
struct upkeep {
    struct fiber_lock applying; /* so that the latest rules are the last to arrive */
    bool missed_change;         /* one came while it was being connected to */
};

/* A workstation that is not connected gets today's rules as it is, which is tried soon. */
int upkeep_apply(struct workspace *workspace, struct error *err);
void upkeep_apply_or_log(struct workspace *workspace);
void upkeep_apply_to_all(void);

/* Whether its list has the set `packages`, and that is yet to be learnt. */
bool upkeep_lacks_packages(const struct record *record);

/* `starting`. Without the set it starts all the same, and its results name what is refused. */
int upkeep_learn_if_needed(struct workspace *workspace, const struct rpc_progress *progress,
                           struct error *err);

/* The hooks `allowed`, `apply_fence` and `watch`, and the one for a change of BERTH_ALLOW. */
int upkeep_add_allowed(const struct record *record, cJSON *targets, struct error *err);
int upkeep_apply_carried(struct workspace *workspace, struct error *err);
void upkeep_catch_up(void *argument);
void upkeep_follow_setting(void);
