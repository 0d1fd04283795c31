/*
 * A pod's fence, which needs nothing of the cluster's network plugin. berth-outer takes its rules
 * at each connection. A hardened pod gets them once, from an init container with NET_ADMIN alone.
 */
#pragma once

#include "controller/base/record.h"

/* That Berth can learn which addresses are the cluster's. */
int kubernetes_fence_check(struct error *err);

/* That the cluster is set up for this record's fence, if it is to have one with a network. */
int kubernetes_fence_check_for(const struct record *record, struct error *err);

bool kubernetes_fence_needs_helper(const struct record *record);

/* Adds to a workstation's pod, before it is made, whatever its fence takes. */
int kubernetes_fence_add(const struct record *record, cJSON *pod, struct error *err);

/* Appends today's rules for a pod that runs berth-outer to the array `words`. */
int kubernetes_fence_rules(const struct record *record, const cJSON *pod, cJSON *words,
                           struct error *err);

/* For any other pod: succeeds if it has today's rules, and else fails as a back end's `fence`. */
int kubernetes_fence_compare(const struct record *record, const cJSON *pod, struct error *err);
