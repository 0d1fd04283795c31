/*
 * The life of a pod. It is named by its workspace's id alone, so the API server itself keeps two
 * generations from having one claim at once.
 */
#pragma once

#include "controller/backend/backend.h"

#define POD_CONTAINER "main"

/* Its init containers. The last two are for a pod with no outer half. */
#define POD_PREPARATION "prepare"
#define POD_FENCE "fence"
#define POD_DISCONNECTION "disconnect"

/* For a pod that belongs to no workspace, which the next controller removes if this one dies. */
#define POD_ID_SIZE 14

/* An annotation: the name that the image had when it was pinned. */
#define POD_PINNED "berth.pinned-image"

/* For the caller to free. A workspace's claim has the same name. */
char *pod_name(const char *id);

/* Whichever pod has that id's name; -ENOENT if none does. */
int pod_get(const char *id, cJSON **pod, struct error *err);

/* The same, for the record's own generation. */
int pod_get_own(const struct record *record, cJSON **pod, struct error *err);

struct runtime pod_describe(const cJSON *pod);

/* The entry with that name in one of the lists of its spec or its status; or NULL. */
const cJSON *pod_container(const cJSON *pod, const char *list, const char *name);

/* The path at which it runs berth-outer, or NULL if it does not. */
const char *pod_outer_program(const cJSON *pod);

/* What names the very image that it runs, wherever tags go; NULL until it has started. */
const char *pod_image_id(const cJSON *pod);

/* Shuts this very pod down in good order, and waits until it is gone. */
int pod_end(const cJSON *pod, struct error *err);

/*
 * Says in words what it is waiting for. Fails at once for what will not pass, and otherwise after
 * BERTH_KUBE_START_TIMEOUT. One that has refused to build its boundary counts as started, so that
 * its log can be read. `progress` may be NULL.
 */
int pod_await_running(const char *id, const struct rpc_progress *progress, struct error *err);

/* Gives the cluster a moment to report that it has ended. */
void pod_await_report(const char *id);

/* Waits for the end of one container, whose status is in `list`. Fails unless it succeeds. */
int pod_await_container(const char *id, const char *list, const char *container, struct error *err);

/* For a pod that runs one command. */
int pod_await_success(const char *id, struct error *err);

/* Deletes that generation's pod with no time to shut down, if there is one. Does not wait. */
int pod_remove(const char *id, int64_t generation, struct error *err);
