/*
 * A pod for berth-copier, with both claims. The program is started by an exec, since the output of
 * a container's own command is logged on the node.
 */
#include "controller/backend/kubernetes/kubectl.h"
#include "controller/backend/kubernetes/kubernetes.h"
#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/settings.h"
#include "lib/protocol/copier.h"

#define AWAIT_END                                                                                  \
    "[ -x " COPIER_PROGRAM " ] || { echo 'BERTH_IMAGE is not an image of this version of Berth; "  \
    "the owner must build one, push it and name it there'; exit 1; }; "                            \
    "trap exit TERM; sleep infinity & wait"

#define COPIER_MILLICPUS 1000

#define member cJSON_AddObjectToObject

/* As the "restricted", "baseline" and "privileged" Pod Security Standards admit. */
enum powers {
    POWERS_OF_HARDENED_USER,
    POWERS_OVER_FILES,
    POWERS_OVER_MARKS,
};

static enum powers powers_needed(const struct record *record)
{
    if (record && record->system)
        return POWERS_OVER_MARKS;
    return record && record->profile != PROFILE_HARDENED ? POWERS_OVER_FILES
                                                         : POWERS_OF_HARDENED_USER;
}

static void add_claim(cJSON *spec, cJSON *container, const struct record *record,
                      const char *target)
{
    const char *volume = target + strlen("/");

    if (!record)
        return;
    AUTO_FREE char *claim = pod_name(record->id);
    json_set_string(member(spec_append_named(spec, "volumes", volume), "persistentVolumeClaim"),
                    "claimName", claim);
    json_set_bool(spec_add_mount(container, volume, target), "readOnly",
                  streq(target, COPIER_FROM));
}

static void set_powers(cJSON *spec, cJSON *container, enum powers powers)
{
    cJSON *of_pod = member(spec, "securityContext"), *own = member(container, "securityContext");
    cJSON *capabilities = member(own, "capabilities");
    const char *for_marks = powers == POWERS_OVER_MARKS ? COPIER_CAPABILITY_FOR_MARKS : NULL;
    int user = powers == POWERS_OF_HARDENED_USER ? HARDENED_USER : 0;

    JSON_SET(own, {"allowPrivilegeEscalation", json_bool(false)},
             {"readOnlyRootFilesystem", json_bool(true)});
    JSON_SET(of_pod, {"runAsUser", json_int(user)}, {"runAsGroup", json_int(user)},
             {"seccompProfile", JSON_OF({"type", json_string("RuntimeDefault")})});
    json_append_string(cJSON_AddArrayToObject(capabilities, "drop"), "ALL");
    if (user)
        JSON_SET(of_pod, {"runAsNonRoot", json_bool(true)}, {"fsGroup", json_int(user)},
                 {"fsGroupChangePolicy", json_string("OnRootMismatch")});
    else
        json_set(capabilities, "add",
                 json_strings((const char *[]){COPIER_CAPABILITIES, for_marks, NULL}));
}

/* Not nodeName, which passes over the scheduler, and so over the making of a new claim's volume. */
static void require_node(cJSON *spec, const char *node)
{
    cJSON *required = member(member(member(spec, "affinity"), "nodeAffinity"),
                             "requiredDuringSchedulingIgnoredDuringExecution");
    cJSON *term = json_append_object(cJSON_AddArrayToObject(required, "nodeSelectorTerms"));

    JSON_SET(json_append_object(cJSON_AddArrayToObject(term, "matchFields")),
             {"key", json_string("metadata.name")}, {"operator", json_string("In")},
             {"values", json_strings((const char *[]){node, NULL})});
}

static int create(const char *id, const struct record *from, const struct record *to,
                  const char *node, enum powers powers, struct error *err)
{
    AUTO_RECORD struct record record = {.id = xstrdup(id),
                                        .name = xstrdup("copier"),
                                        .image = xstrdup(settings.image),
                                        .network = NETWORK_NONE,
                                        .memory = COPIER_MEMORY,
                                        .millicpus = MIN(settings.millicpus, COPIER_MILLICPUS)};
    cJSON *container;
    AUTO_JSON cJSON *pod = kubernetes_spec_pod(&record, &container);
    cJSON *spec = json_get(pod, "spec");
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    spec_set_script(container, AWAIT_END, NULL);
    add_claim(spec, container, from, COPIER_FROM);
    add_claim(spec, container, to, COPIER_TO);
    set_powers(spec, container, powers);
    if (node)
        require_node(spec, node);
    return kubectl_call("create", "pods", pod, NULL, err);
}

/* Only one node can have a claim, so it runs beside the source's pod if there is one. */
int kubernetes_copier_start(const char *id, const struct record *from, const struct record *to,
                            struct stream **stream, struct error *err)
{
    const enum powers least = MAX(powers_needed(from), powers_needed(to));
    AUTO_FREE char *name = pod_name(id);
    AUTO_JSON cJSON *source = NULL;

    int r = from ? pod_get(from->id, &source, err) : 0;
    if ((r < 0 && r != -ENOENT) || (r = kubernetes_check_isolation(err)) < 0)
        return r;

    /* Even a hardened workspace may have files of root's, from a time when it was not. */
    const char *node = json_get_string(json_get(source, "spec"), "nodeName");
    enum powers powers = from ? POWERS_OVER_MARKS : MAX(least, POWERS_OVER_FILES);
    while ((r = create(id, from, to, node, powers, err)) == -EPERM && powers > least)
        powers--;
    if (r < 0 || (r = pod_await_running(id, NULL, err)) < 0)
        return r;
    return kubectl_connect(
        KUBECTL_ARGS("exec", "--stdin", "--container", POD_CONTAINER, name, "--", COPIER_PROGRAM),
        stream, err);
}
