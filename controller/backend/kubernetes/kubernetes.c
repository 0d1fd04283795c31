/*
 * Workstations as pods, each with a claim for its folders and systems. A pod cannot be stopped and
 * kept, so a stopped workspace has only its claim, and each start makes a pod.
 */
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/fence.h"
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes_fence.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/backend/kubernetes/kubernetes_workstation.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"
#include "lib/protocol/outer.h"

static int kubernetes_prepare(struct record *record, struct error *err)
{
    const struct cluster *cluster;

    int r = kubectl_cluster(&cluster, err);
    if (r < 0)
        return r;
    if (record->engine_id && !streq(record->engine_id, cluster->id))
        return error_set(err, EXDEV,
                         "%s was made in another cluster or namespace; the owner must point "
                         "BERTH_KUBE_CONTEXT and BERTH_KUBE_NAMESPACE at that one, or, if its "
                         "claim has been restored here, run `berth workspace recreate --move %s`",
                         record->name, record->name);
    record_set(&record->engine_id, cluster->id);
    if (record->kind == KIND_WORKSPACE)
        record->storage = STORAGE_CLAIM;
    return 0;
}

static int kubernetes_inspect(const struct record *record, struct runtime *runtime,
                              struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get_own(record, &pod, err);
    if (r == 0)
        *runtime = pod_describe(pod);
    return r;
}

static int kubernetes_stop(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get_own(record, &pod, err) ?: pod_end(pod, err);
    return r == -ENOENT ? 0 : r;
}

static void kubernetes_await_end(const struct record *record)
{
    /* kubelet has the kernel kill a container as one, and this one cannot limit its jobs apart. */
    if (record->profile == PROFILE_HARDENED)
        pod_await_report(record->id);
}

/* Adds the choices to what the cluster said. */
static int explain_not_admitted(const struct record *record, struct error *err)
{
    if (record_has_outer(record))
        return error_set(
            err, ENOBOUNDARY,
            OUTER_NO_BOUNDARY
            ", which takes a privileged pod: %s; the owner can admit "
            "privileged pods there, or choose the profile \"hardened\" (no root and no "
            "Docker) and accept that it has no fence with BERTH_FENCE=false",
            err->message);
    if (kubernetes_fence_needs_helper(record))
        return error_set(err, EPERM,
                         "cannot set its fence, which takes a short-lived container with "
                         "NET_ADMIN: %s; the owner can admit that there, or accept having no fence "
                         "with BERTH_FENCE=false",
                         err->message);
    return error_set(err, EPERM, "%s; the owner must admit such pods there%s", err->message,
                     record->profile == PROFILE_HARDENED ? ""
                                                         : ", or choose the profile \"hardened\"");
}

static int make_pod(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *pod = kubernetes_workstation_pod(record);

    int r = kubernetes_fence_add(record, pod, err);
    if (r == 0 && (r = kubectl_call("create", "pods", pod, NULL, err)) == -EPERM)
        return explain_not_admitted(record, err);
    return r;
}

/* It looks before it asks, since a full quota refuses even a pod whose name is taken. */
static int kubernetes_start(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *found = NULL;

    int r = pod_get(record->id, &found, err);
    if (r == 0 && !pod_describe(found).is_over &&
        pod_describe(found).generation == record->generation)
        return 0;
    if (r == 0)
        r = pod_end(found, err);
    return r < 0 && r != -ENOENT ? r : make_pod(record, err);
}

static int kubernetes_remove(const struct record *record, struct error *err)
{
    return pod_remove(record->id, record->generation, err);
}

/* A pod that is given up on must not start later, when nothing knows of it. */
static int kubernetes_await_running(const struct record *record,
                                    const struct rpc_progress *progress, struct error *err)
{
    int r = pod_await_running(record->id, progress, err);

    /* A copy has its image from the start, and no owners layer. */
    if (r == 0 && record_has_outer(record) &&
        (!record->image_id || record->pending == PENDING_STORAGE))
        r = kubernetes_await_prepared(record, progress, err);
    if (r < 0)
        kubernetes_remove(record, IGNORE_ERROR);
    return r;
}

static int kubernetes_read_image_id(const struct record *record, char **id, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get_own(record, &pod, err);
    if (r < 0)
        return r;
    if (!pod_image_id(pod))
        return error_set(err, EPROTO,
                         "the cluster does not say which image its pod runs, so its system cannot "
                         "be kept; call again");
    *id = xstrdup(pod_image_id(pod));
    return 0;
}

static bool has_image(const cJSON *pod, const char *list, const char *name, const char *image)
{
    return streq(json_get_string(pod_container(pod, list, name), "image"), image);
}

/* Its own, or Berth's, from which the programs come. Returns 1 if so, 0 if not, or an error. */
static int would_change_image(const struct record *next, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = next->generation == 1 ? -ENOENT : pod_get(next->id, &pod, err);
    if (r < 0 || !pod_describe(pod).running)
        return r == -ENOENT ? 0 : r;
    bool has_own = next->image_id ? streq(pod_image_id(pod), next->image_id)
                                  : has_image(pod, "containers", POD_CONTAINER, next->image);
    return !has_own || !has_image(pod, "initContainers", POD_PREPARATION, settings.image);
}

/* Starts the record's image in a small sandbox. `image_id` may be NULL. */
static int try_image(const struct record *next, const struct rpc_progress *progress,
                     char **image_id, struct error *err)
{
    AUTO_RECORD struct record trial = record_copy(next);
    char id[POD_ID_SIZE];

    random_hex(id, sizeof(id));
    record_set(&trial.id, id);
    trial.profile = PROFILE_HARDENED;
    trial.kind = KIND_SANDBOX;
    trial.network = NETWORK_NONE;
    trial.memory = HELPER_MEMORY;
    int r = kubernetes_start(&trial, err) ?: pod_await_running(id, progress, err);
    if (r == 0 && image_id)
        r = kubernetes_read_image_id(&trial, image_id, err);

    SCOPED_SHIELD();
    kubernetes_remove(&trial, &(struct error){""});
    return r;
}

static int kubernetes_identify_image(const struct record *record,
                                     const struct rpc_progress *progress, cJSON *ids,
                                     struct error *err)
{
    AUTO_RECORD struct record wanted = record_copy(record);
    AUTO_FREE char *id = xstrdup(record->image_id);

    if (skip_prefix(wanted.image, "sha256:"))
        record_set(&wanted.image_id, wanted.image);
    int r = id ? 0 : kubernetes_check_isolation(err) ?: try_image(&wanted, progress, &id, err);
    if (r == 0)
        json_append_string(ids, id);
    return r;
}

static int kubernetes_create(const struct record *record, const struct rpc_progress *progress,
                             struct error *err)
{
    int r = kubernetes_check_isolation(err) ?: kubernetes_fence_check_for(record, err);

    if (r == 0 && record->profile == PROFILE_WORKSTATION && !record_has_outer(record))
        r = fence_do_without(record, err);
    r = r ?: would_change_image(record, err);
    if (r <= 0)
        return r;

    /*
     * A running pod must be deleted before the next can have its claim, and cannot be put back. So
     * a new image is tried first, if the quota has room.
     */
    r = try_image(record, progress, NULL, err);
    return r == -EDQUOT ? 0 : r;
}

static int kubernetes_list(struct runtime **runtimes, size_t *count, struct error *err)
{
    AUTO_FREE char *path =
        xasprintf("pods?labelSelector=" LABEL_CONTROLLER "%%3D%s", database_instance());
    AUTO_JSON cJSON *list = NULL;
    const cJSON *pod;

    int r = kubectl_call("get", path, NULL, &list, err);
    if (r < 0)
        return r;
    *count = 0;
    *runtimes = xcalloc((size_t)cJSON_GetArraySize(json_get(list, "items")), sizeof(**runtimes));
    cJSON_ArrayForEach(pod, json_get(list, "items"))
        (*runtimes)[(*count)++] = pod_describe(pod);
    return 0;
}

/* What nodes hold is not a namespace's to know, so these are the images that the owner names. */
static int kubernetes_list_images(cJSON *images, UNUSED struct error *err)
{
    struct slice entry;

    json_set_string(json_append_object(images), "name", settings.image);
    for (struct slice rest = slice_of(settings.allowed_images); slice_split(&rest, ',', &entry);) {
        AUTO_FREE char *name = slice_to_string(slice_trim(entry));

        if (*name && !strpbrk(name, "*?[!") && !streq(name, settings.image))
            json_set_string(json_append_object(images), "name", name);
    }
    return 0;
}

const struct backend kubernetes_backend = {
    .name = "kubernetes",
    .stop_discards_system = true,
    .prepare = kubernetes_prepare,
    .find_storage = kubernetes_storage_find,
    .make_storage = kubernetes_storage_make,
    .chown_storage = kubernetes_storage_chown,
    .create = kubernetes_create,
    .start = kubernetes_start,
    .await_running = kubernetes_await_running,
    .read_image_id = kubernetes_read_image_id,
    .await_end = kubernetes_await_end,
    .stop = kubernetes_stop,
    .remove = kubernetes_remove,
    .erase = kubernetes_storage_erase,
    .erase_system = kubernetes_storage_erase_system,
    .inspect = kubernetes_inspect,
    .connect = kubernetes_connect,
    .fence = kubernetes_set_fence,
    .take_network_log = kubernetes_take_network_log,
    .start_server = kubernetes_server_start,
    .start_copier = kubernetes_copier_start,
    .identify_image = kubernetes_identify_image,
    .list = kubernetes_list,
    .list_images = kubernetes_list_images,
    .explain = kubernetes_explain,
};
