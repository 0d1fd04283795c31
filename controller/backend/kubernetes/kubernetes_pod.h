/*
 * The life of a pod. It is named by its workspace's id alone, so the API server itself keeps two
 * generations from having one claim at once.
 */
#pragma once

#include "controller/backend/backend.h"

#define POD_CONTAINER "main"

/* For the caller to free. A workspace's claim has the same name. */
char *pod_name(const char *id);

/* Whichever pod has that id's name; -ENOENT if none does. */
int pod_get(const char *id, cJSON **pod, struct error *err);

struct runtime pod_describe(const cJSON *pod);

/* Shuts this very pod down in good order, and waits until it is gone. */
int pod_end(const cJSON *pod, struct error *err);

/*
 * Says in words what it is waiting for. Fails at once for what will not pass, and otherwise after
 * BERTH_KUBE_START_TIMEOUT. `progress` may be NULL.
 */
int pod_await_running(const char *id, const struct rpc_progress *progress, struct error *err);

/* Until it has ended or is being deleted. Sets no time limit. */
int pod_await_over(const char *id, struct error *err);

/* For a pod that runs one command. */
int pod_await_success(const char *id, struct error *err);

/* Deletes that generation's pod with no time to shut down, if there is one. Does not wait. */
int pod_remove(const char *id, int64_t generation, struct error *err);
