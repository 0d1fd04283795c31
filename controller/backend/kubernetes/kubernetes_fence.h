/*
 * A pod's fence, which needs nothing of the cluster's network plugin. berth-outer takes its rules
 * at each connection. A hardened pod gets its first from an init container with NET_ADMIN alone,
 * and each change, like its name filter, from an ephemeral container.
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

/* A back end's `fence` for any other pod, to whose spec it may add. */
int kubernetes_fence_update(const struct record *record, cJSON *pod, struct error *err);

/* The name of the container in which such a pod's name filter runs, or NULL. */
const char *kubernetes_fence_filter(const cJSON *pod);
