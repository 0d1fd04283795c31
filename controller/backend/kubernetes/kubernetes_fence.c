#include "controller/backend/kubernetes/kubernetes_fence.h"

#include "controller/backend/fence.h"
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/backend/kubernetes/kubernetes_workstation.h"
#include "controller/base/settings.h"
#include "lib/linux/ip_range.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

#define NODES "/api/v1/nodes?resourceVersion=0"
#define SERVICE_RANGES "/apis/networking.k8s.io/v1/servicecidrs"
#define NODE_VARIABLE "BERTH_NODE_ADDRESSES"
#define REPORTER "refusals"
#define CHANGER_PREFIX "fence-"
#define FILTER_PREFIX "filter-"
#define EPHEMERAL "ephemeralContainers"
#define EPHEMERAL_STATUSES "ephemeralContainerStatuses"

#define DISCONNECT                                                                                 \
    "cd /sys/class/net; for link in *; do [ $link = lo ] || [ -f $link ] || ip link set dev "      \
    "$link down; done"

#define member cJSON_AddObjectToObject

/* A node's addresses include names, and what every fence closes need not be said again. */
static void add_range(struct buf *list, const char *text)
{
    struct ip_range range;

    if (ip_range_parse(slice_of(text), &range) && !ip_range_is_in(&range, FENCE_LOCAL_RANGES))
        buf_printf(list, "%s,", text);
}

/* `ranges` is an array of texts. */
static void add_ranges(struct buf *list, const cJSON *ranges)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, ranges)
        add_range(list, json_as_string(each));
}

static int add_nodes(struct buf *list, struct error *err)
{
    AUTO_JSON cJSON *nodes = NULL;
    const cJSON *node, *address;

    int r = kubectl_call("get", NODES, NULL, &nodes, err);
    cJSON_ArrayForEach(node, json_get(nodes, "items")) {
        cJSON_ArrayForEach(address, json_get(json_get(node, "status"), "addresses"))
            add_range(list, json_get_string(address, "address"));
        add_ranges(list, json_get(json_get(node, "spec"), "podCIDRs"));
    }
    return r;
}

/* A cluster before 1.33 does not say. */
static int add_services(struct buf *list, struct error *err)
{
    AUTO_JSON cJSON *ranges = NULL;
    const cJSON *each;

    int r = kubectl_call("get", SERVICE_RANGES, NULL, &ranges, err);
    cJSON_ArrayForEach(each, json_get(ranges, "items"))
        add_ranges(list, json_get(json_get(each, "spec"), "cidrs"));
    return r == -ENOENT ? 0 : r;
}

static int add_owners_ranges(struct buf *list, struct error *err)
{
    struct ip_range range;
    struct slice entry;

    for (struct slice rest = slice_of(settings.kube_ranges); slice_split(&rest, ',', &entry);) {
        entry = slice_trim(entry);
        if (!ip_range_parse(entry, &range))
            return error_set(err, EINVAL,
                             "BERTH_KUBE_RANGES has \"%.*s\", which is not an address or a range "
                             "such as 203.0.113.0/24",
                             SLICE_ARG(entry));
        buf_printf(list, "%.*s,", (int)entry.len, entry.data);
    }
    return 0;
}

/* Appends the addresses of the cluster's nodes, pods and services to a LIST. */
static int find_cluster_ranges(struct buf *list, struct error *err)
{
    int r = add_owners_ranges(list, err) ?: add_nodes(list, err) ?: add_services(list, err);

    if (r != -EACCES)
        return r;
    if (settings.kube_ranges && *settings.kube_ranges)
        return 0;
    return error_set(err, r,
                     "Berth may not list the cluster's nodes and service ranges, so its fence "
                     "could not close them; the owner must apply the ClusterRole in "
                     "deploy/kubernetes/workstations.yaml, or name the ranges of the nodes, pods "
                     "and services in BERTH_KUBE_RANGES");
}

int kubernetes_fence_check(struct error *err)
{
    AUTO_BUF struct buf list = {0};

    return find_cluster_ranges(&list, err);
}

bool kubernetes_fence_needs_helper(const struct record *record)
{
    return record->profile == PROFILE_HARDENED && settings.fence;
}

static bool has_rules(const struct record *record)
{
    return record->network != NETWORK_NONE &&
           (record_has_outer(record) || kubernetes_fence_needs_helper(record));
}

int kubernetes_fence_check_for(const struct record *record, struct error *err)
{
    return has_rules(record) ? kubernetes_check_opening(err) ?: kubernetes_fence_check(err)
                             : fence_refuse_allowlist(record, err);
}

static const char *network_of(const cJSON *pod)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(pod_container(pod, "containers", POD_CONTAINER), "env"))
        if (streq(json_get_string(each, "name"), FENCE_NETWORK_VARIABLE))
            return json_get_string(each, "value");
    return NULL;
}

/* `pod` is NULL for one that is yet to be made. */
static int add_rules(const struct record *record, const cJSON *pod, const char *node, cJSON *words,
                     struct error *err)
{
    AUTO_BUF struct buf closed = {0};

    int r = find_cluster_ranges(&closed, err);
    struct fence_site site = {
        .host = node, .closed = buf_string(&closed), .network = network_of(pod)};
    return r ?: fence_rules(record, &site, words, err);
}

int kubernetes_fence_rules(const struct record *record, const cJSON *pod, cJSON *words,
                           struct error *err)
{
    const cJSON *status = json_get(pod, "status"), *each;
    AUTO_BUF struct buf node = {0};

    buf_puts(&node, json_get_string(status, "hostIP") ?: "");
    cJSON_ArrayForEach(each, json_get(status, "hostIPs"))
        buf_printf(&node, ",%s", json_get_string(each, "ip") ?: "");
    return add_rules(record, pod, buf_string(&node), words, err);
}

/* At first the pod has no node, so kubelet fills in its addresses. */
static int make_command(const struct record *record, const cJSON *pod, cJSON **command,
                        struct error *err)
{
    AUTO_FREE char *user = xasprintf("%d", HARDENED_USER);
    const char *const start[] = {BUNDLE_OUTER, pod ? "fence-and-release" : "fence-self", user};
    AUTO_JSON cJSON *words = cJSON_CreateStringArray(start, ARRAY_SIZE(start));

    int r = record->network == NETWORK_NONE
                ? 0
                : add_rules(record, pod, "$(" NODE_VARIABLE ")", words, err);
    if (r == 0)
        *command = TAKE_PTR(words);
    return r;
}

static cJSON *add_helper(cJSON *spec, const char *kind, const char *name,
                         const struct record *record)
{
    cJSON *container = spec_add_helper(spec, kind, name, record);
    cJSON *security = kubernetes_workstation_restrict(container);
    cJSON *source = member(spec_append_named(container, "env", NODE_VARIABLE), "valueFrom");

    json_set_int(security, "runAsUser", 0);
    json_set_bool(security, "runAsNonRoot", false);
    json_append_string(cJSON_AddArrayToObject(json_get(security, "capabilities"), "add"),
                       "NET_ADMIN");
    json_set_string(member(source, "fieldRef"), "fieldPath", "status.hostIPs");
    return container;
}

/*
 * A result can say what was refused only if init has a socket that takes NET_ADMIN to open, and an
 * init container is gone by then. So a second helper hands it over, and ends. The fence holds
 * without it.
 */
static void add_reporter(cJSON *spec, const cJSON *command)
{
    const struct record small = {.memory = HELPER_MEMORY, .millicpus = HELPER_MILLICPUS};
    cJSON *workstation = cJSON_GetArrayItem(json_get(spec, "containers"), 0);
    cJSON *words = cJSON_Duplicate(command, true);

    cJSON_ReplaceItemInArray(words, 1, cJSON_CreateString("fence-and-release"));
    json_set(add_helper(spec, "containers", REPORTER, &small), "command", words);
    json_set_string(spec_append_named(workstation, "env", FENCE_AWAIT_VARIABLE), "value", "1");
}

int kubernetes_fence_add(const struct record *record, cJSON *pod, struct error *err)
{
    cJSON *spec = json_get(pod, "spec"), *command = NULL;

    if (has_rules(record))
        json_set_string(json_get(json_get(pod, "metadata"), "labels"), LABEL_FENCED, "true");

    /* Its root could lift any rule, and its containers would pass by one. */
    if (record->network == NETWORK_NONE && record->profile != PROFILE_HARDENED &&
        !record_has_outer(record))
        spec_set_script(add_helper(spec, "initContainers", POD_DISCONNECTION, record), DISCONNECT,
                        NULL);
    if (!kubernetes_fence_needs_helper(record))
        return 0;

    int r = make_command(record, NULL, &command, err);
    if (r < 0)
        return r;
    json_set(add_helper(spec, "initContainers", POD_FENCE, record), "command", command);
    if (has_rules(record))
        add_reporter(spec, command);
    return 0;
}

/* The last ephemeral container whose name begins so. */
static const cJSON *latest(const cJSON *pod, const char *prefix)
{
    const cJSON *each, *found = NULL;

    cJSON_ArrayForEach(each, json_get(json_get(pod, "spec"), EPHEMERAL))
        if (skip_prefix(json_get_string(each, "name") ?: "", prefix))
            found = each;
    return found;
}

static const cJSON *state_of(const cJSON *pod, const cJSON *container, const char *state)
{
    const cJSON *status =
        pod_container(pod, EPHEMERAL_STATUSES, json_get_string(container, "name"));

    return container ? json_get(json_get(status, "state"), state) : NULL;
}

const char *kubernetes_fence_filter(const cJSON *pod)
{
    const cJSON *filter = latest(pod, FILTER_PREFIX);

    return state_of(pod, filter, "running") ? json_get_string(filter, "name") : NULL;
}

static bool is_in_force(const cJSON *pod, const cJSON *command)
{
    const cJSON *changer = latest(pod, CHANGER_PREFIX);

    if (changer && json_get_int(state_of(pod, changer, "terminated"), "exitCode", -1) != 0)
        return false;
    return cJSON_Compare(
        command, json_get(changer ?: pod_container(pod, "containers", REPORTER), "command"), true);
}

/* None can be removed, and none has resources of its own. */
static cJSON *add_ephemeral(cJSON *spec, const char *prefix, const struct record *record)
{
    AUTO_FREE char *name = xasprintf("%s%d", prefix, cJSON_GetArraySize(json_get(spec, EPHEMERAL)));
    cJSON *container = add_helper(spec, EPHEMERAL, name, record);

    cJSON_DeleteItemFromObjectCaseSensitive(container, "resources");
    return container;
}

/* In the workstation's pid namespace, so that it ends with that. */
static void add_filter(cJSON *spec, const struct record *record)
{
    cJSON *container = add_ephemeral(spec, FILTER_PREFIX, record);
    cJSON *security = json_get(container, "securityContext");

    json_set(container, "command",
             json_strings((const char *[]){BUNDLE_FILTER, FILTER_BESIDE, NULL}));
    json_set_string(container, "targetContainerName", POD_CONTAINER);
    json_set_int(security, "runAsUser", FILTER_USER);
    json_set_int(security, "runAsGroup", FILTER_USER);
    cJSON_DeleteItemFromObjectCaseSensitive(json_get(security, "capabilities"), "add");
}

/* kubelet's reports change the pod's version, and would keep the request from ever matching it. */
static int send_ephemeral(const struct record *record, cJSON *pod, struct error *err)
{
    AUTO_FREE char *name = pod_name(record->id);
    AUTO_FREE char *path = xasprintf("pods/%s/ephemeralcontainers", name);

    cJSON_DeleteItemFromObjectCaseSensitive(json_get(pod, "metadata"), "resourceVersion");
    int r = kubectl_call("replace", path, pod, NULL, err);
    if (r != -EACCES)
        return r;
    return error_set(
        err, EAGAIN,
        "Berth may not add ephemeral containers, so a hardened pod keeps the fence that "
        "it started with, and has no allow-list or secrets; the owner must apply "
        "deploy/kubernetes/workstations.yaml");
}

int kubernetes_fence_update(const struct record *record, cJSON *pod, struct error *err)
{
    cJSON *spec = json_get(pod, "spec");
    AUTO_JSON cJSON *command = NULL;

    if (!pod_container(pod, "initContainers", POD_FENCE))
        return error_set(err, ENOTSUP,
                         "its pod has no fence, so the cluster's NetworkPolicies alone decide what "
                         "it reaches");
    if (!pod_container(pod, "containers", REPORTER))
        return 0;
    int r = make_command(record, pod, &command, err);
    bool lacks_filter = fence_needs_filter(command) && !kubernetes_fence_filter(pod);
    if (r < 0 || (!lacks_filter && is_in_force(pod, command)))
        return r;

    if (lacks_filter)
        add_filter(spec, record);
    cJSON *changer = add_ephemeral(spec, CHANGER_PREFIX, record);
    json_set(changer, "command", TAKE_PTR(command));

    /* The reporter sets the first rules again, and so must not come last. */
    pod_await_container(record->id, "containerStatuses", REPORTER, IGNORE_ERROR);
    return send_ephemeral(record, pod, err)
               ?: pod_await_container(record->id, EPHEMERAL_STATUSES,
                                      json_get_string(changer, "name"), err);
}
