/*
 * Workstations as pods, each with a claim for its three folders. A pod cannot be stopped and kept,
 * so a stopped workspace has only its claim, and each start makes a pod.
 */
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"

#define TRIAL_ID_SIZE 14
#define TRIAL_MEMORY (64 * (int64_t)MIB)
#define END_REPORT_TIMEOUT_MS 8000
#define LAST_WORDS_TIMEOUT_MS 15000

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

/* The pod of the record's own generation. */
static int get_own(const struct record *record, cJSON **pod, struct error *err)
{
    AUTO_JSON cJSON *found = NULL;

    int r = pod_get(record->id, &found, err);
    if (r == 0 && pod_describe(found).generation != record->generation)
        return error_set(err, ENOENT, "%s has no pod", record->name);
    *pod = TAKE_PTR(found);
    return r;
}

static int kubernetes_inspect(const struct record *record, struct runtime *runtime,
                              struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = get_own(record, &pod, err);
    if (r == 0)
        *runtime = pod_describe(pod);
    return r;
}

static int kubernetes_stop(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = get_own(record, &pod, err) ?: pod_end(pod, err);
    return r == -ENOENT ? 0 : r;
}

/* An error means only that nothing more is known. */
static void kubernetes_await_end(const struct record *record)
{
    SCOPED_TIMEOUT(END_REPORT_TIMEOUT_MS);

    /* kubelet has the kernel kill a container as one, and this one cannot limit its jobs apart. */
    if (record->profile == PROFILE_HARDENED)
        pod_await_over(record->id, &(struct error){""});
}

/* It looks before it asks, since a full quota refuses even a pod whose name is taken. */
static int kubernetes_start(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *found = NULL, *pod = kubernetes_spec_workstation(record);

    int r = pod_get(record->id, &found, err);
    if (r == 0 && !pod_describe(found).is_over &&
        pod_describe(found).generation == record->generation)
        return 0;
    if (r == 0)
        r = pod_end(found, err);
    return r < 0 && r != -ENOENT ? r : kubectl_call("create", "pods", pod, NULL, err);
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

    if (r < 0)
        kubernetes_remove(record, &(struct error){""});
    return r;
}

/* Returns 1 if so, 0 if not, or an error. */
static int would_change_image(const struct record *next, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = next->generation == 1 ? -ENOENT : pod_get(next->id, &pod, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const cJSON *container = cJSON_GetArrayItem(json_get(json_get(pod, "spec"), "containers"), 0);
    return pod_describe(pod).running && !streq(json_get_string(container, "image"), next->image);
}

/*
 * A running pod must be deleted before the next can have its claim, and cannot be put back. So a
 * new image is first tried in a small sandbox, if the quota has room for one.
 */
static int try_image(const struct record *next, const struct rpc_progress *progress,
                     struct error *err)
{
    AUTO_RECORD struct record trial = record_copy(next);
    char id[TRIAL_ID_SIZE];

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    record_set(&trial.id, id);
    trial.profile = PROFILE_HARDENED;
    trial.kind = KIND_SANDBOX;
    trial.network = NETWORK_NONE;
    trial.memory = TRIAL_MEMORY;
    int r = kubernetes_start(&trial, err) ?: pod_await_running(id, progress, err);

    SCOPED_SHIELD();
    kubernetes_remove(&trial, &(struct error){""});
    return r == -EDQUOT ? 0 : r;
}

static int kubernetes_create(const struct record *record, const struct rpc_progress *progress,
                             struct error *err)
{
    int r = kubernetes_check_isolation(err) ?: would_change_image(record, err);

    return r > 0 ? try_image(record, progress, err) : r;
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

static int kubernetes_connect(const struct record *record, struct stream **stream,
                              struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);

    return kubectl_connect(KUBECTL_ARGS("exec", "--stdin", "--container", POD_CONTAINER, name, "--",
                                        BUNDLE_AGENT, "relay"),
                           stream, err);
}

/* The connection's own complaint has gone to the log, so a plainer exec is made to repeat it. */
static void kubernetes_explain(const struct record *record, struct buf *out)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_BUF struct buf log = {0};
    SCOPED_TIMEOUT(LAST_WORDS_TIMEOUT_MS);
    struct error err;

    if (kubectl_run(KUBECTL_ARGS("exec", "--container", POD_CONTAINER, name, "--", BUNDLE_AGENT,
                                 "--version"),
                    NULL, NULL, &err) < 0)
        buf_puts(out, err.message);
    kubectl_run(
        KUBECTL_ARGS("logs", "--tail=5", "--limit-bytes=1024", "--container", POD_CONTAINER, name),
        NULL, &log, &err);
    if (log.len) {
        buf_puts(out, out->len ? "; its log ends: " : "its log ends: ");
        buf_append(out, slice_trim(buf_slice(&log)));
    }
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
    .await_end = kubernetes_await_end,
    .stop = kubernetes_stop,
    .remove = kubernetes_remove,
    .erase = kubernetes_storage_erase,
    .inspect = kubernetes_inspect,
    .connect = kubernetes_connect,
    .start_server = kubernetes_server_start,
    .list = kubernetes_list,
    .list_images = kubernetes_list_images,
    .explain = kubernetes_explain,
};
