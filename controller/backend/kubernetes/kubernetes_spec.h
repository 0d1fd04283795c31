/* The objects that the Kubernetes back end makes, as the API takes them. The caller frees each. */
#pragma once

#include "controller/base/record.h"

/* The NetworkPolicies in deploy/kubernetes select pods by these. */
#define LABEL_MANAGER "app.kubernetes.io/managed-by"
#define LABEL_NETWORK "berth.network"
#define MANAGER "berth"

/* One of the core API's kinds, with the name and labels of the record's runtime. */
cJSON *kubernetes_spec_object(const char *kind, const struct record *record);

/* A pod with the record's image and limits, and no credentials. *container is its only one. */
cJSON *kubernetes_spec_pod(const struct record *record, cJSON **container);

cJSON *kubernetes_spec_workstation(const struct record *record);
cJSON *kubernetes_spec_claim(const struct record *record);

/* A pod of generation 0 that gives the claim's files to the user of the record's profile. */
cJSON *kubernetes_spec_chown(const struct record *record);
