#include "controller/backend/kubernetes/kubernetes_workstation.h"

#include "controller/backend/kubernetes/kubernetes_pod.h"
#include "controller/backend/kubernetes/kubernetes_spec.h"
#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/protocol/disk.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/outer.h"

#include <ctype.h>

#define HOSTNAME_MAX 63
#define SHARED_MEMORY_SIZE "2Gi"
#define VOLUME_BUNDLE "bundle"

#define MAKE_FOLDERS "mkdir -p /" VOLUME_FILES "/repo /" VOLUME_FILES "/home/output"
#define UNLINK_OUTPUT                                                                              \
    "cd /" VOLUME_FILES                                                                            \
    "; [ ! -L home/output ] || mv -T --backup=numbered home/output home/output.link"
#define COPY_BUNDLE "cp -R --preserve=links " BUNDLE_DIR "/* /" VOLUME_BUNDLE
#define REQUIRE_OUTER                                                                              \
    "[ -x " BUNDLE_OUTER " ] || { echo 'BERTH_IMAGE is not an image of this version of Berth; "    \
    "the owner must build one, push it and name it there'; exit 1; }"

#define member cJSON_AddObjectToObject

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
    json_set_string(spec_append_named(container, "env", name), "value", value);
}

static void add_folder(cJSON *container, const char *folder, const char *target)
{
    json_set_string(spec_add_mount(container, VOLUME_FILES, target), "subPath", folder);
}

static cJSON *add_tmpfs(cJSON *spec, cJSON *container, const char *name, const char *target)
{
    cJSON *source = member(spec_append_named(spec, "volumes", name), "emptyDir");

    json_set_string(source, "medium", "Memory");
    spec_add_mount(container, name, target);
    return source;
}

static void add_bundle(cJSON *spec, cJSON *container, const char *target)
{
    member(spec_append_named(spec, "volumes", VOLUME_BUNDLE), "emptyDir");
    json_set_bool(spec_add_mount(container, VOLUME_BUNDLE, target), "readOnly", true);
}

/* Runs first, from Berth's own image. */
static cJSON *add_preparation(cJSON *spec, const struct record *record, const char *script)
{
    cJSON *container = spec_add_helper(spec, "initContainers", POD_PREPARATION, record);

    spec_set_script(container, script, record->system);
    if (strstr(script, "/" VOLUME_FILES))
        spec_add_mount(container, VOLUME_FILES, "/" VOLUME_FILES);
    if (strstr(script, COPY_BUNDLE))
        spec_add_mount(container, VOLUME_BUNDLE, "/" VOLUME_BUNDLE);
    return container;
}

/* Berth's init is the first process, and the folders are mounted where they are used. */
static void run_init(cJSON *spec, cJSON *container)
{
    json_append_string(cJSON_AddArrayToObject(container, "command"), BUNDLE_INIT);
    json_set_string(container, "workingDir", "/workspace");
    add_folder(container, OUTER_REPO, "/workspace");
    add_folder(container, OUTER_HOME, "/home/agent");
    json_set_string(add_tmpfs(spec, container, "shm", "/dev/shm"), "sizeLimit", SHARED_MEMORY_SIZE);
}

/* Init watches the disk. So it starts from a second mount, to which no link in the image leads. */
static void move_init(cJSON *container)
{
    char digits[OUTER_FOLDER_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    AUTO_FREE char *folder = xasprintf(FENCE_FOLDER_PREFIX "%s", digits);
    json_set_bool(spec_add_mount(container, VOLUME_BUNDLE, folder), "readOnly", true);
    cJSON_ReplaceItemInArray(json_get(container, "command"), 0,
                             json_format("%s/berth-init", folder));
}

cJSON *kubernetes_workstation_restrict(cJSON *container)
{
    cJSON *security = member(container, "securityContext");

    json_set_bool(security, "allowPrivilegeEscalation", false);
    json_set_bool(security, "readOnlyRootFilesystem", true);
    json_append_string(cJSON_AddArrayToObject(member(security, "capabilities"), "drop"), "ALL");
    return security;
}

/*
 * Without its fence, it meets the "restricted" Pod Security Standard. kubelet would make the
 * folders as root, and they must be its own.
 */
static void make_hardened(cJSON *spec, cJSON *container, const struct record *record)
{
    cJSON *security = json_get(spec, "securityContext");
    bool has_bundle = streq(record->image, settings.image) && !record->image_id;
    bool mounts_output = record->image_pinned && !streq(record->image, settings.image);

    json_set_bool(security, "runAsNonRoot", true);
    json_set_int(security, "fsGroup", HARDENED_USER);
    json_set_string(security, "fsGroupChangePolicy", "OnRootMismatch");
    json_set_string(member(security, "seccompProfile"), "type", "RuntimeDefault");
    kubernetes_workstation_restrict(container);

    /* kubelet follows a link in a subPath, and this one could lead to the systems. */
    AUTO_FREE char *script =
        xasprintf(REQUIRE_OUTER "; %s; " MAKE_FOLDERS "; %s", mounts_output ? UNLINK_OUTPUT : ":",
                  has_bundle ? ":" : COPY_BUNDLE);
    kubernetes_workstation_restrict(add_preparation(spec, record, script));

    run_init(spec, container);
    add_tmpfs(spec, container, "run", "/run");
    add_tmpfs(spec, container, "tmp", "/tmp");
    add_tmpfs(spec, container, "var-tmp", "/var/tmp");
    if (!has_bundle) {
        add_bundle(spec, container, BUNDLE_DIR);
        move_init(container);
    }
    if (mounts_output)
        add_folder(container, "home/output", "/output"); /* in ours it is a link to there */
}

/* Sysbox asks for a user namespace in place of the flag. */
static void make_privileged(cJSON *spec, cJSON *container, const struct record *record)
{
    if (record_is_privileged(record))
        json_set_bool(member(container, "securityContext"), "privileged", true);
    else
        json_set_bool(spec, "hostUsers", false);
    add_preparation(spec, record, MAKE_FOLDERS "; " COPY_BUNDLE);
    run_init(spec, container);
    add_folder(container, OUTER_DOCKER, "/var/lib/docker");
    add_bundle(spec, container, BUNDLE_DIR);
}

static void add_outer_folder(cJSON *container, const char *folder, const char *name,
                             const char *source)
{
    AUTO_FREE char *target = xasprintf("%s/%s", folder, name);

    add_folder(container, source, target);
}

/*
 * As lib/protocol/outer.h says. No path of the pod's leads through the image, not even the
 * termination log's. No subPath passes through a folder that is writable inside, so no link
 * that was made there can redirect one.
 *
 * No call runs in a system before its image is pinned. Until then, an earlier pod may have begun it
 * on another image, so it starts from nothing.
 */
static void make_outer(cJSON *spec, cJSON *container, const struct record *record)
{
    static const char *const shared[] = {OUTER_REPO, OUTER_HOME, OUTER_DOCKER, OUTER_SYSTEM};
    char digits[OUTER_FOLDER_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    AUTO_FREE char *folder = xasprintf(OUTER_FOLDER_PREFIX "%s", digits);
    AUTO_FREE char *bundle = xasprintf("%s/" OUTER_BUNDLE, folder);
    AUTO_FREE char *program = xasprintf("%s/" OUTER_PROGRAM, folder);
    AUTO_FREE char *owners = xasprintf(OUTER_OWNERS "/%s", record->system);
    const char *const command[] = {program, record->network == NETWORK_NONE ? "run-offline" : "run",
                                   record->system};

    json_set(container, "command", cJSON_CreateStringArray(command, ARRAY_SIZE(command)));
    json_set_string(container, "workingDir", "/");
    json_set_format(container, "terminationMessagePath", "%s/termination-log", folder);
    json_set_bool(member(container, "securityContext"), "privileged", true);
    for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
        add_outer_folder(container, folder, shared[i], shared[i]);
    add_outer_folder(container, folder, OUTER_OWNERS, owners);
    add_bundle(spec, container, bundle);
    add_preparation(spec, record,
                    record->image_id ? REQUIRE_OUTER "; " COPY_BUNDLE
                                     : REQUIRE_OUTER "; " COPY_BUNDLE "; " ERASE_SYSTEM);
}

cJSON *kubernetes_workstation_pod(const struct record *record)
{
    cJSON *container, *pod = kubernetes_spec_pod(record, &container);
    cJSON *spec = json_get(pod, "spec"), *security = member(spec, "securityContext");
    bool hardened = record->profile == PROFILE_HARDENED;

    set_hostname(spec, record->name);
    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
    add_variable(container, "HOME", "/home/agent");
    add_variable(container, "BERTH_PROFILE", profile_names[record->profile]);
    add_variable(container, FENCE_NETWORK_VARIABLE, network_names[record->network]);
    add_variable(container, OUTER_INSIDE_VARIABLE, "");
    add_variable(container, DISK_VARIABLE, disk_variable(record));
    add_variable(container, "INNER_DOCKER_STORAGE_DRIVER", record->storage_driver);
    json_set_int(security, "runAsUser", hardened ? HARDENED_USER : 0);
    json_set_int(security, "runAsGroup", hardened ? HARDENED_USER : 0);
    spec_add_files_volume(spec, record);

    if (hardened)
        make_hardened(spec, container, record);
    else if (record_has_outer(record))
        make_outer(spec, container, record);
    else
        make_privileged(spec, container, record);
    return pod;
}
