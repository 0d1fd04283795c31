#include "controller/backend/kubernetes/kubernetes_spec.h"

#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/base/settings.h"
#include "lib/protocol/outer.h"

#define CHORE_MEMORY (256 * (int64_t)MIB)

#define member cJSON_AddObjectToObject

cJSON *spec_append_named(cJSON *object, const char *array, const char *name)
{
    cJSON *entry =
        json_append_object(json_get(object, array) ?: cJSON_AddArrayToObject(object, array));

    json_set_string(entry, "name", name);
    return entry;
}

cJSON *kubernetes_spec_object(const char *kind, const struct record *record)
{
    AUTO_FREE char *name = pod_name(record->id);
    cJSON *object = cJSON_CreateObject(), *metadata = member(object, "metadata");
    cJSON *labels = member(metadata, "labels");

    json_set_string(object, "apiVersion", "v1");
    json_set_string(object, "kind", kind);
    json_set_string(metadata, "name", name);
    json_set_string(member(metadata, "annotations"), "berth.name", record->name);
    json_set_string(labels, LABEL_MANAGER, MANAGER);
    backend_label(labels, record->id, record->generation);
    return object;
}

cJSON *kubernetes_spec_claim(const struct record *record)
{
    cJSON *claim = kubernetes_spec_object("PersistentVolumeClaim", record);
    cJSON *spec = member(claim, "spec");

    json_append_string(cJSON_AddArrayToObject(spec, "accessModes"), "ReadWriteOnce");
    json_set_format(member(member(spec, "resources"), "requests"), "storage", "%lld",
                    (long long)settings.kube_storage_size);
    if (settings.kube_storage_class)
        json_set_string(spec, "storageClassName", settings.kube_storage_class);
    return claim;
}

static void set_amounts(cJSON *amounts, int64_t memory, int64_t millicpus)
{
    bool round = memory % (int64_t)MIB == 0;

    json_set_format(amounts, "memory", "%lld%s",
                    (long long)(round ? memory / (int64_t)MIB : memory), round ? "Mi" : "");
    json_set_format(amounts, "cpu", "%lldm", (long long)millicpus);
}

static cJSON *add_container(cJSON *spec, const char *kind, const char *name, const char *image,
                            const struct record *record)
{
    cJSON *container = spec_append_named(spec, kind, name);
    cJSON *resources = member(container, "resources");

    json_set_string(container, "image", image);
    json_set_string(container, "imagePullPolicy",
                    backend_image_is_local(image) ? "Never" : "IfNotPresent");
    set_amounts(member(resources, "limits"), record->memory, record->millicpus);
    set_amounts(member(resources, "requests"), MIN(record->memory, settings.kube_memory_request),
                MIN(record->millicpus, settings.kube_millicpus_request));
    return container;
}

cJSON *spec_add_helper(cJSON *spec, const char *kind, const char *name, const struct record *record)
{
    cJSON *container = add_container(spec, kind, name, settings.image, record);

    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
    return container;
}

/* An image that came from no registry is known by a bare id, which only a node can have. */
static void pin_image(cJSON *pod, cJSON *container, const struct record *record)
{
    json_set_string(json_get(json_get(pod, "metadata"), "annotations"), POD_PINNED, record->image);
    json_set_string(container, "image", record->image_id);
    if (!strchr(record->image_id, '@'))
        json_set_string(container, "imagePullPolicy", "Never");
}

cJSON *kubernetes_spec_pod(const struct record *record, cJSON **container)
{
    cJSON *pod = kubernetes_spec_object("Pod", record), *spec = member(pod, "spec");
    cJSON *labels = json_get(json_get(pod, "metadata"), "labels");

    json_set_string(labels, LABEL_NETWORK, network_names[record->network]);
    json_set_string(spec, "restartPolicy", "Never");
    json_set_int(spec, "terminationGracePeriodSeconds", RUNTIME_STOP_SECONDS);
    json_set_bool(spec, "automountServiceAccountToken", false);
    json_set_bool(spec, "enableServiceLinks", false);
    if (record->runtime)
        json_set_string(spec, "runtimeClassName", record->runtime);
    *container = add_container(spec, "containers", POD_CONTAINER, record->image, record);
    if (record->image_id)
        pin_image(pod, *container, record);
    return pod;
}

cJSON *spec_add_mount(cJSON *container, const char *volume, const char *target)
{
    cJSON *mount = spec_append_named(container, "volumeMounts", volume);

    json_set_string(mount, "mountPath", target);
    return mount;
}

void spec_add_files_volume(cJSON *spec, const struct record *record)
{
    cJSON *volume = spec_append_named(spec, "volumes", VOLUME_FILES);
    AUTO_FREE char *claim = pod_name(record->id);

    if (record->kind == KIND_SANDBOX)
        json_set_string(member(volume, "emptyDir"), "medium", "Memory");
    else
        json_set_string(member(volume, "persistentVolumeClaim"), "claimName", claim);
}

void spec_set_script(cJSON *container, const char *script, const char *argument)
{
    const char *const words[] = {"sh", "-ec", script, "sh", argument ?: ""};

    json_set(container, "command", cJSON_CreateStringArray(words, ARRAY_SIZE(words)));
    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
}

/* Runs a script on the claim, from Berth's own image, as root with no more than the usual powers.
 */
static cJSON *make_chore(const struct record *record, const char *pod_id, const char *script,
                         const char *argument)
{
    AUTO_RECORD struct record chore = record_copy(record);
    cJSON *container;

    record_set(&chore.id, pod_id);
    record_set(&chore.image, settings.image);
    record_set(&chore.image_id, NULL);
    chore.network = NETWORK_NONE;
    chore.generation = 0;
    chore.memory = MIN(chore.memory, CHORE_MEMORY);
    cJSON *pod = kubernetes_spec_pod(&chore, &container), *spec = json_get(pod, "spec");
    json_set_int(member(spec, "securityContext"), "runAsUser", 0);
    spec_add_files_volume(spec, record);
    spec_add_mount(container, VOLUME_FILES, "/" VOLUME_FILES);
    spec_set_script(container, script, argument);
    return pod;
}

/*
 * As docker_storage_chown. The top of the claim is left as fsGroup wants it, or kubelet would go on
 * to make every file, private keys too, writable by its group.
 */
cJSON *kubernetes_spec_chown(const struct record *record)
{
    AUTO_FREE char *script =
        xasprintf("cd /" VOLUME_FILES " && mkdir -p repo home && user=%d && %s", HARDENED_USER,
                  record->profile == PROFILE_HARDENED
                      ? "chown -RPh $user:$user repo home && chgrp $user . && chmod g+rwxs ."
                      : "chown -RPh --from $user 0:0 home");

    return make_chore(record, record->id, script, NULL);
}

cJSON *kubernetes_spec_erase_system(const struct record *record, const char *system,
                                    const char *pod_id, const char *node)
{
    cJSON *pod = make_chore(record, pod_id, ERASE_SYSTEM, system);

    if (node)
        json_set_string(json_get(pod, "spec"), "nodeName", node);
    return pod;
}
