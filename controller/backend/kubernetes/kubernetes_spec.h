/* The objects that the Kubernetes back end makes, as the API takes them. The caller frees each. */
#pragma once

#include "controller/base/record.h"

/* The NetworkPolicies in deploy/kubernetes select pods by these. */
#define LABEL_MANAGER "app.kubernetes.io/managed-by"
#define LABEL_NETWORK "berth.network"
#define LABEL_FENCED "berth.fenced"
#define MANAGER "berth"

#define HARDENED_USER 1000
#define HELPER_MEMORY (64 * (int64_t)MIB)
#define HELPER_MILLICPUS 100

/* The claim's volume. It has a folder of each name in lib/protocol/outer.h but the bundle. */
#define VOLUME_FILES "files"

/* Deletes the system "$1" and its owners layer, where the claim is mounted on /VOLUME_FILES. */
#define ERASE_SYSTEM                                                                               \
    "rm -rf /" VOLUME_FILES "/" OUTER_SYSTEM "/" OUTER_FORMAT "/\"${1:?}\" /" VOLUME_FILES         \
    "/" OUTER_OWNERS "/\"$1\""

/* One of the core API's kinds, with the name and labels of the record's runtime. */
cJSON *kubernetes_spec_object(const char *kind, const struct record *record);

/* A pod with the record's image and limits, and no credentials. *container is its only one. */
cJSON *kubernetes_spec_pod(const struct record *record, cJSON **container);

cJSON *kubernetes_spec_claim(const struct record *record);

/* A pod of generation 0 that gives the claim's files to the user of the record's profile. */
cJSON *kubernetes_spec_chown(const struct record *record);

/* One with the id `pod_id` that deletes a system from the claim. `node` may be NULL. */
cJSON *kubernetes_spec_erase_system(const struct record *record, const char *system,
                                    const char *pod_id, const char *node);

/* Parts of a pod. What these return belongs to the object that they add it to. */
cJSON *spec_append_named(cJSON *object, const char *array, const char *name);
cJSON *spec_add_mount(cJSON *container, const char *volume, const char *target);
void spec_add_files_volume(cJSON *spec, const struct record *record);

/* A container of Berth's own image. `kind` is "containers" or "initContainers". */
cJSON *spec_add_helper(cJSON *spec, const char *kind, const char *name,
                       const struct record *record);

/* `argument` is the script's $1, and may be NULL. */
void spec_set_script(cJSON *container, const char *script, const char *argument);
