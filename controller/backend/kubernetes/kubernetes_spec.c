#include "controller/backend/kubernetes/kubernetes_spec.h"

#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/protocol/disk.h"

#include <ctype.h>

#define HARDENED_USER 1000
#define HOSTNAME_MAX 63
#define SHARED_MEMORY_SIZE "2Gi"
#define FILES "files"
#define BUNDLE "bundle"

#define member cJSON_AddObjectToObject

static cJSON *append_to(cJSON *object, const char *array)
{
    return json_append_object(json_get(object, array) ?: cJSON_AddArrayToObject(object, array));
}

static cJSON *append_named(cJSON *object, const char *array, const char *name)
{
    cJSON *entry = append_to(object, array);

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
    cJSON *container = append_named(spec, kind, name), *resources = member(container, "resources");

    bool local = backend_image_is_local(image);

    json_set_string(container, "image", image);
    json_set_string(container, "imagePullPolicy", local ? "Never" : "IfNotPresent");
    set_amounts(member(resources, "limits"), record->memory, record->millicpus);
    set_amounts(member(resources, "requests"), MIN(record->memory, settings.kube_memory_request),
                MIN(record->millicpus, settings.kube_millicpus_request));
    return container;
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
    return pod;
}

/* A DNS label. A workspace's name begins with a letter or digit, but need not end with one. */
static void set_hostname(cJSON *spec, const char *name)
{
    char hostname[HOSTNAME_MAX + 1] = "";
    size_t len = 0;

    for (; name[len] && len < HOSTNAME_MAX; len++)
        hostname[len] =
            (char)(isalnum((unsigned char)name[len]) ? tolower((unsigned char)name[len]) : '-');
    while (len && hostname[len - 1] == '-')
        hostname[--len] = '\0';
    json_set_string(spec, "hostname", hostname);
}

static void add_variable(cJSON *container, const char *name, const char *value)
{
    json_set_string(append_named(container, "env", name), "value", value);
}

static cJSON *add_mount(cJSON *container, const char *volume, const char *target)
{
    cJSON *mount = append_named(container, "volumeMounts", volume);

    json_set_string(mount, "mountPath", target);
    return mount;
}

static void add_folder(cJSON *container, const char *folder, const char *target)
{
    json_set_string(add_mount(container, FILES, target), "subPath", folder);
}

static cJSON *add_tmpfs(cJSON *spec, cJSON *container, const char *name, const char *target)
{
    cJSON *source = member(append_named(spec, "volumes", name), "emptyDir");

    json_set_string(source, "medium", "Memory");
    add_mount(container, name, target);
    return source;
}

static void add_files_volume(cJSON *spec, const struct record *record)
{
    cJSON *volume = append_named(spec, "volumes", FILES);
    AUTO_FREE char *claim = pod_name(record->id);

    if (record->kind == KIND_SANDBOX)
        json_set_string(member(volume, "emptyDir"), "medium", "Memory");
    else
        json_set_string(member(volume, "persistentVolumeClaim"), "claimName", claim);
}

static void add_files(cJSON *spec, cJSON *container, const struct record *record)
{
    add_files_volume(spec, record);
    add_folder(container, "repo", "/workspace");
    add_folder(container, "home", "/home/agent");
    if (record->profile != PROFILE_HARDENED)
        add_folder(container, "docker", "/var/lib/docker");
}

static void restrict_container(cJSON *container)
{
    cJSON *security = member(container, "securityContext");

    json_set_bool(security, "allowPrivilegeEscalation", false);
    json_set_bool(security, "readOnlyRootFilesystem", true);
    json_append_string(cJSON_AddArrayToObject(member(security, "capabilities"), "drop"), "ALL");
}

/* It meets the "restricted" Pod Security Standard. */
static void make_hardened(cJSON *spec, cJSON *container, cJSON *security)
{
    json_set_bool(security, "runAsNonRoot", true);
    json_set_int(security, "fsGroup", HARDENED_USER);
    json_set_string(security, "fsGroupChangePolicy", "OnRootMismatch");
    json_set_string(member(security, "seccompProfile"), "type", "RuntimeDefault");
    restrict_container(container);
    add_tmpfs(spec, container, "run", "/run");
    add_tmpfs(spec, container, "tmp", "/tmp");
    add_tmpfs(spec, container, "var-tmp", "/var/tmp");
}

/* Sysbox asks for a user namespace in place of the flag. */
static void make_privileged(cJSON *spec, cJSON *container, const struct record *record)
{
    if (!record_is_privileged(record))
        json_set_bool(spec, "hostUsers", false);
    else
        json_set_bool(member(container, "securityContext"), "privileged", true);
}

static void set_script(cJSON *container, const char *script)
{
    json_set(container, "command",
             cJSON_CreateStringArray((const char *[]){"sh", "-c", script}, 3));
    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
    add_mount(container, FILES, "/" FILES);
}

/*
 * Runs first, from Berth's own image. kubelet would make the folders as root, and a hardened
 * workstation's must be its own. Any other image also needs a copy of the bundle.
 */
static void add_preparation(cJSON *spec, const struct record *record, bool own_image)
{
    cJSON *container = add_container(spec, "initContainers", "prepare", settings.image, record);
    AUTO_FREE char *script = xasprintf("mkdir -p /" FILES "/repo /" FILES "/home/output%s",
                                       own_image ? "" : " && cp -R " BUNDLE_DIR "/* /" BUNDLE);

    set_script(container, script);
    if (!own_image)
        add_mount(container, BUNDLE, "/" BUNDLE);
    if (record->profile == PROFILE_HARDENED)
        restrict_container(container);
}

/*
 * As docker_storage_chown. The top of the claim is left as fsGroup wants it, or kubelet would go on
 * to make every file, private keys too, writable by its group.
 */
cJSON *kubernetes_spec_chown(const struct record *record)
{
    AUTO_RECORD struct record chore = record_copy(record);
    AUTO_FREE char *script =
        xasprintf("cd /" FILES " && mkdir -p repo home && user=%d && %s", HARDENED_USER,
                  record->profile == PROFILE_HARDENED
                      ? "chown -RPh $user:$user repo home && chgrp $user . && chmod g+rwxs ."
                      : "chown -RPh --from $user 0:0 home");
    cJSON *container;

    record_set(&chore.image, settings.image);
    chore.network = NETWORK_NONE;
    chore.generation = 0;
    cJSON *pod = kubernetes_spec_pod(&chore, &container), *spec = json_get(pod, "spec");
    json_set_int(member(spec, "securityContext"), "runAsUser", 0);
    add_files_volume(spec, record);
    set_script(container, script);
    return pod;
}

cJSON *kubernetes_spec_workstation(const struct record *record)
{
    cJSON *container, *pod = kubernetes_spec_pod(record, &container);
    cJSON *spec = json_get(pod, "spec"), *security = member(spec, "securityContext");
    bool own_image = !record->image_pinned || streq(record->image, settings.image);
    bool hardened = record->profile == PROFILE_HARDENED;

    set_hostname(spec, record->name);
    json_append_string(cJSON_AddArrayToObject(container, "command"), BUNDLE_INIT);
    json_set_string(container, "workingDir", "/workspace");
    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
    add_variable(container, "HOME", "/home/agent");
    add_variable(container, "BERTH_PROFILE", profile_names[record->profile]);
    add_variable(container, DISK_VARIABLE, disk_variable(record));
    add_variable(container, "INNER_DOCKER_STORAGE_DRIVER", record->storage_driver);
    json_set_int(security, "runAsUser", hardened ? HARDENED_USER : 0);
    json_set_int(security, "runAsGroup", hardened ? HARDENED_USER : 0);

    add_files(spec, container, record);
    json_set_string(add_tmpfs(spec, container, "shm", "/dev/shm"), "sizeLimit", SHARED_MEMORY_SIZE);
    if (hardened)
        make_hardened(spec, container, security);
    else
        make_privileged(spec, container, record);
    if (!own_image) {
        member(append_named(spec, "volumes", BUNDLE), "emptyDir");
        json_set_bool(add_mount(container, BUNDLE, BUNDLE_DIR), "readOnly", true);
    }
    if (hardened && !own_image) /* in ours it is a link to there */
        add_folder(container, "home/output", "/output");
    if (hardened || !own_image)
        add_preparation(spec, record, own_image);
    return pod;
}
