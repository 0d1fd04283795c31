#include "controller/backend/kubernetes/kubernetes_pod.h"

#include "controller/backend/kubernetes/kubectl.h"
#include "controller/base/settings.h"
#include "lib/protocol/outer.h"

#include <ctype.h>

/* A pod's status does not say all, so this often the cluster's events are read too. */
#define ROUND_SECONDS 3
#define ROUND_PAUSE_MS 100
#define GONE_TIMEOUT_MS ((int64_t)(RUNTIME_STOP_SECONDS + 60) * 1000)
#define END_REPORT_TIMEOUT_MS 8000
#define WORDS_MAX 700
#define UID_MAX 64
#define EXIT_KILLED 137
#define PULL_FAILURES "ErrImagePull,ImagePullBackOff,InvalidImageName"

/* Zero would drop the pod from the API while its processes still have the claim. */
#define SHORTEST_GRACE_SECONDS 1

static const char *meta(const cJSON *object, const char *key)
{
    return json_get_string(json_get(object, "metadata"), key);
}

static const char *status(const cJSON *pod, const char *key)
{
    return json_get_string(json_get(pod, "status"), key);
}

char *pod_name(const char *id)
{
    return xasprintf("berth-%s", id);
}

int pod_get(const char *id, cJSON **pod, struct error *err)
{
    AUTO_FREE char *name = pod_name(id), *path = xasprintf("pods/%s", name);

    return kubectl_call("get", path, NULL, pod, err);
}

int pod_get_own(const struct record *record, cJSON **pod, struct error *err)
{
    AUTO_JSON cJSON *found = NULL;

    int r = pod_get(record->id, &found, err);
    if (r == 0 && pod_describe(found).generation != record->generation)
        return error_set(err, ENOENT, "%s has no pod", record->name);
    *pod = TAKE_PTR(found);
    return r;
}

const cJSON *pod_container(const cJSON *pod, const char *list, const char *name)
{
    const cJSON *entries =
        json_get(json_get(pod, "spec"), list) ?: json_get(json_get(pod, "status"), list);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries)
        if (streq(json_get_string(entry, "name"), name))
            return entry;
    return NULL;
}

const char *pod_outer_program(const cJSON *pod)
{
    const cJSON *command = json_get(pod_container(pod, "containers", POD_CONTAINER), "command");
    const char *program = json_as_string(cJSON_GetArrayItem(command, 0));

    return program && skip_prefix(program, OUTER_FOLDER_PREFIX) ? program : NULL;
}

/* Some runtimes put a scheme such as "docker-pullable://" in front. */
const char *pod_image_id(const cJSON *pod)
{
    const char *id =
        json_get_string(pod_container(pod, "containerStatuses", POD_CONTAINER), "imageID");
    const char *scheme_end = id ? strstr(id, "://") : NULL;

    return scheme_end ? scheme_end + strlen("://") : id && *id ? id : NULL;
}

static const cJSON *how_it_ended(const cJSON *pod)
{
    return json_get(json_get(pod_container(pod, "containerStatuses", POD_CONTAINER), "state"),
                    "terminated");
}

static bool has_succeeded(const cJSON *pod)
{
    return streq(status(pod, "phase"), "Succeeded");
}

static bool is_over(const cJSON *pod)
{
    return meta(pod, "deletionTimestamp") || streq(status(pod, "phase"), "Failed") ||
           has_succeeded(pod);
}

/* The reason alone is also given if only one of its jobs was killed, however long ago. */
static bool was_killed_for_memory(const cJSON *pod)
{
    const cJSON *end = how_it_ended(pod);

    return !meta(pod, "deletionTimestamp") && streq(json_get_string(end, "reason"), "OOMKilled") &&
           json_get_int(end, "exitCode", 0) == EXIT_KILLED;
}

static void describe_boundary(const cJSON *pod, struct runtime *runtime)
{
    const cJSON *spec = json_get(pod, "spec");
    const cJSON *security =
        json_get(pod_container(pod, "containers", POD_CONTAINER), "securityContext");
    bool has_outer = pod_outer_program(pod);

    runtime->boundary = has_outer                                      ? BOUNDARY_USER_NAMESPACE
                        : json_get_bool(security, "privileged", false) ? BOUNDARY_NONE
                        : json_get_bool(security, "readOnlyRootFilesystem", false)
                            ? BOUNDARY_HARDENED
                            : BOUNDARY_CONTAINER;
    runtime->unfenced = !has_outer && !pod_container(pod, "initContainers", POD_FENCE) &&
                        !pod_container(pod, "initContainers", POD_DISCONNECTION);
    runtime->refused_boundary =
        has_outer && json_get_int(how_it_ended(pod), "exitCode", 0) == OUTER_EXIT_NO_BOUNDARY;
    slice_copy(slice_of(json_get_string(spec, "runtimeClassName")), runtime->oci_runtime,
               sizeof(runtime->oci_runtime));
}

struct runtime pod_describe(const cJSON *pod)
{
    const cJSON *labels = json_get(json_get(pod, "metadata"), "labels");
    const char *word = meta(pod, "deletionTimestamp")
                           ? "Terminating"
                           : status(pod, "reason") ?: status(pod, "phase") ?: "Unknown";
    struct runtime runtime = {.ran_out_of_memory = was_killed_for_memory(pod)};

    describe_boundary(pod, &runtime);
    runtime.is_over = is_over(pod) || runtime.ran_out_of_memory || runtime.refused_boundary;
    runtime.running = !runtime.is_over && streq(status(pod, "phase"), "Running");
    slice_copy(slice_of(word), runtime.status, sizeof(runtime.status));
    runtime.status[0] = (char)tolower((unsigned char)runtime.status[0]);
    backend_read_labels(labels, &runtime);
    return runtime;
}

/* Asks for this very pod's deletion, and does not wait. Its processes get `seconds` to end. */
static int delete_pod(const cJSON *pod, int seconds, struct error *err)
{
    AUTO_FREE char *path = xasprintf("pods/%s", meta(pod, "name") ?: "-");
    AUTO_JSON cJSON *options = cJSON_CreateObject();

    json_set_int(options, "gracePeriodSeconds", MAX(seconds, SHORTEST_GRACE_SECONDS));
    json_set_string(cJSON_AddObjectToObject(options, "preconditions"), "uid", meta(pod, "uid"));
    int r = kubectl_call("delete", path, options, NULL, err);
    return r == -ENOENT || r == -EEXIST ? 0 : r;
}

int pod_remove(const char *id, int64_t generation, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = pod_get(id, &pod, err);
    if (r == 0 && pod_describe(pod).generation == generation)
        r = delete_pod(pod, 0, err);
    return r == -ENOENT ? 0 : r;
}

/* Its judge returns 0 to go on waiting. A pod that does not exist is NULL. */
struct vigil {
    const char *name;
    int (*judge)(struct vigil *vigil, const cJSON *pod, struct error *err);
    const struct rpc_progress *progress;
    bool may_finish; /* it runs a command, which may be done before it is seen running */
    const char *list, *container; /* the one status that matters */
    char uid[UID_MAX];
    struct buf waiting_for;
};

static int see_event(const cJSON *event, void *context, struct error *err)
{
    const char *type = json_get_string(event, "type");
    struct vigil *vigil = context;

    if (streq(type, "ERROR")) /* the watch ends, and the next round starts afresh */
        return 0;
    return vigil->judge(vigil, streq(type, "DELETED") ? NULL : json_get(event, "object"), err);
}

/* Returns the judge's verdict, or 0 if the round brought none. */
static int watch_one_round(struct vigil *vigil, struct error *err)
{
    AUTO_FREE char *path = xasprintf("pods?fieldSelector=metadata.name%%3D%s", vigil->name);
    AUTO_JSON cJSON *list = NULL;

    int r = kubectl_call("get", path, NULL, &list, err)
                ?: vigil->judge(vigil, cJSON_GetArrayItem(json_get(list, "items"), 0), err);
    if (r != 0)
        return r;

    AUTO_FREE char *watch = xasprintf("%s&watch=true&timeoutSeconds=%d&resourceVersion=%s", path,
                                      ROUND_SECONDS, meta(list, "resourceVersion") ?: "");
    r = kubectl_watch(watch, see_event, vigil, err);
    if (r == 0 && (r = fiber_sleep(ROUND_PAUSE_MS)) < 0)
        return error_sys(err, r, "cannot wait for the pod %s", vigil->name);
    return r;
}

static int judge_gone(struct vigil *vigil, const cJSON *pod, UNUSED struct error *err)
{
    return !streq(meta(pod, "uid"), vigil->uid);
}

static int await_gone(const cJSON *pod, struct error *err)
{
    struct vigil vigil = {.name = meta(pod, "name") ?: "-", .judge = judge_gone};
    int r = 0;

    slice_copy(slice_of(meta(pod, "uid")), vigil.uid, sizeof(vigil.uid));
    for (int64_t deadline = now_ms() + GONE_TIMEOUT_MS; r == 0 && now_ms() < deadline;)
        r = watch_one_round(&vigil, err);
    if (r != 0)
        return MIN(r, 0);
    return error_set(err, EBUSY,
                     "its pod does not end, so its node may be down; once that is certain, the "
                     "owner must run `kubectl --namespace %s delete pod %s --force`",
                     settings.kube_namespace, vigil.name);
}

int pod_end(const cJSON *pod, struct error *err)
{
    return delete_pod(pod, RUNTIME_STOP_SECONDS, err) ?: await_gone(pod, err);
}

static int judge_over(UNUSED struct vigil *vigil, const cJSON *pod, UNUSED struct error *err)
{
    return !pod || pod_describe(pod).is_over;
}

static int await_over(const char *id, struct error *err)
{
    AUTO_FREE char *name = pod_name(id);
    struct vigil vigil = {.name = name, .judge = judge_over};
    int r = 0;

    while (r == 0)
        r = watch_one_round(&vigil, err);
    return MIN(r, 0);
}

/* An error means only that nothing more is known. */
void pod_await_report(const char *id)
{
    SCOPED_TIMEOUT(END_REPORT_TIMEOUT_MS);

    await_over(id, IGNORE_ERROR);
}

static int judge_container(const cJSON *pod, const cJSON *container, struct error *err)
{
    const cJSON *waiting = json_get(json_get(container, "state"), "waiting");
    const cJSON *ended = json_get(json_get(container, "state"), "terminated");
    const char *reason = json_get_string(waiting ?: ended, "reason") ?: "";
    const char *message = json_get_string(waiting ?: ended, "message") ?: reason;
    const char *image = json_get_string(container, "image") ?: "";
    const char *name = json_get_string(container, "name");
    const char *pinned =
        json_get_string(json_get(json_get(pod, "metadata"), "annotations"), POD_PINNED);

    if (pinned && streq(name, POD_CONTAINER) &&
        settings_list_has("ErrImageNeverPull," PULL_FAILURES, reason))
        return error_set(err, ENOPKG,
                         "its system fits only the image that it was made on, which was then "
                         "called %s, and the cluster cannot get %s (%.*s). Nothing is lost: the "
                         "owner can put that image back, or workspace_recreate_runtime gives a "
                         "fresh system and sets this one aside",
                         pinned, image, WORDS_MAX, message);
    if (streq(reason, "ErrImageNeverPull"))
        return error_set(err, ENOPKG,
                         "the node has no image %s; the owner must push it to a registry, and "
                         "name that in BERTH_IMAGE",
                         image);
    if (settings_list_has(PULL_FAILURES, reason))
        return error_set(err, EREMOTE,
                         "cannot pull the image %s (%.*s); check its name, pick one from "
                         "image_list, or ask the owner for a pull secret",
                         image, WORDS_MAX, message);
    if (settings_list_has("CreateContainerError,RunContainerError", reason))
        return error_set(err, EREMOTE, "its container cannot start: %.*s", WORDS_MAX, message);
    if (json_get_int(ended, "exitCode", 0) != 0 && streq(name, POD_FENCE))
        return error_set(err, EREMOTE,
                         "cannot set its fence (%.*s); the owner can choose a runtime with "
                         "nftables, or accept having no fence with BERTH_FENCE=false",
                         WORDS_MAX, message);
    if (json_get_int(ended, "exitCode", 0) != 0)
        return error_set(err, EREMOTE, "its container ended at once, with status %lld: %.*s",
                         (long long)json_get_int(ended, "exitCode", 0), WORDS_MAX, message);
    return 0;
}

static int judge_end(struct vigil *vigil, const cJSON *pod, struct error *err)
{
    const cJSON *container = pod_container(pod, vigil->list, vigil->container);

    if (!pod || is_over(pod))
        return error_set(err, ESRCH, "its pod has ended");
    return judge_container(pod, container, err)
               ?: json_get(json_get(container, "state"), "terminated") != NULL;
}

int pod_await_container(const char *id, const char *list, const char *container, struct error *err)
{
    AUTO_FREE char *name = pod_name(id);
    struct vigil vigil = {.name = name, .judge = judge_end, .list = list, .container = container};
    SCOPED_TIMEOUT(settings.kube_start_timeout_ms);
    int r = 0;

    while (r == 0)
        r = watch_one_round(&vigil, err);
    return MIN(r, 0);
}

static void report(const struct vigil *vigil, struct buf *words)
{
    if (vigil->progress && words->len)
        vigil->progress->report(buf_string(words), vigil->progress->context);
}

static void note_scheduling(struct vigil *vigil, const cJSON *pod)
{
    const cJSON *condition;

    buf_clear(&vigil->waiting_for);
    cJSON_ArrayForEach(condition, json_get(json_get(pod, "status"), "conditions"))
        if (streq(json_get_string(condition, "type"), "PodScheduled") &&
            streq(json_get_string(condition, "status"), "False"))
            buf_printf(&vigil->waiting_for, "No node can take its pod: %.*s", WORDS_MAX,
                       json_get_string(condition, "message") ?: "");
}

static int judge_start(struct vigil *vigil, const cJSON *pod, struct error *err)
{
    static const char *const kinds[] = {"initContainerStatuses", "containerStatuses"};
    const cJSON *container;
    int r = 0;

    if (!pod || meta(pod, "deletionTimestamp"))
        return error_set(err, ECONNABORTED, "its pod was deleted while it started; call again");
    struct runtime runtime = pod_describe(pod);
    if (runtime.running || runtime.refused_boundary || (vigil->may_finish && has_succeeded(pod)))
        return 1;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        cJSON_ArrayForEach(container, json_get(json_get(pod, "status"), kinds[i]))
            r = r ?: judge_container(pod, container, err);
    if (r == 0 && is_over(pod))
        return error_set(err, EREMOTE, "its pod ended at once: %.*s", WORDS_MAX,
                         status(pod, "message") ?: status(pod, "phase"));
    slice_copy(slice_of(meta(pod, "uid")), vigil->uid, sizeof(vigil->uid));
    note_scheduling(vigil, pod);
    return r;
}

static const char *time_of(const cJSON *event)
{
    return json_get_string(event, "lastTimestamp") ?: meta(event, "creationTimestamp") ?: "";
}

/*
 * Only events tell of a pull, of a volume that is not made or mounted, or of a sandbox that fails.
 * Appends the latest about the pod, or its claim if it has no node. Returns whether it is pulling.
 */
static bool add_latest_event(const struct vigil *vigil, struct buf *words)
{
    AUTO_FREE char *path = xasprintf("events?fieldSelector=involvedObject.name%%3D%s", vigil->name);
    AUTO_JSON cJSON *list = NULL;
    const cJSON *event, *latest = NULL;

    kubectl_call("get", path, NULL, &list, &(struct error){""});
    cJSON_ArrayForEach(event, json_get(list, "items")) {
        const cJSON *about = json_get(event, "involvedObject");
        bool matters = vigil->waiting_for.len
                           ? streq(json_get_string(about, "kind"), "PersistentVolumeClaim")
                           : streq(json_get_string(about, "uid"), vigil->uid);

        if (matters && strcmp(time_of(event), time_of(latest)) >= 0)
            latest = event;
    }
    if (latest)
        buf_printf(words, "%s: %.*s", words->len ? " Its volume" : "Its pod is starting", WORDS_MAX,
                   json_get_string(latest, "message") ?: "");
    return streq(json_get_string(latest, "reason"), "Pulling");
}

static int await_start(const char *id, bool may_finish, const struct rpc_progress *progress,
                       struct error *err)
{
    AUTO_FREE char *name = pod_name(id);
    AUTO_BUF struct buf words = {0};
    struct vigil vigil = {
        .name = name, .judge = judge_start, .progress = progress, .may_finish = may_finish};
    int64_t deadline = now_ms() + settings.kube_start_timeout_ms;
    int r;

    while ((r = watch_one_round(&vigil, err)) == 0) {
        buf_clear(&words);
        buf_append(&words, buf_slice(&vigil.waiting_for));
        if (add_latest_event(&vigil, &words)) /* kubelet gives up on a pull that stalls */
            deadline = now_ms() + settings.kube_start_timeout_ms;
        report(&vigil, &words);
        if (now_ms() > deadline) {
            r = error_set(err, EBUSY,
                          "the cluster has not started it in time (BERTH_KUBE_START_TIMEOUT); stop "
                          "another workspace, ask for less, or tell the owner this: %s",
                          words.len ? buf_string(&words) : "no reason is given");
            break;
        }
    }
    buf_free(&vigil.waiting_for);
    return MIN(r, 0);
}

int pod_await_running(const char *id, const struct rpc_progress *progress, struct error *err)
{
    return await_start(id, false, progress, err);
}

int pod_await_success(const char *id, struct error *err)
{
    AUTO_JSON cJSON *pod = NULL;

    int r = await_start(id, true, NULL, err) ?: await_over(id, err) ?: pod_get(id, &pod, err);
    if (r < 0 || has_succeeded(pod))
        return r;
    return judge_container(pod, pod_container(pod, "containerStatuses", POD_CONTAINER), err)
               ?: error_set(err, EREMOTE, "its pod was ended before it had finished");
}
