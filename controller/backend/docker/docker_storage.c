#include "controller/backend/docker/docker_storage.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_outer.h"
#include "controller/backend/docker/docker_volume.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/protocol/outer.h"

#include <sys/stat.h>

#define IMAGE_USER 1000
#define PROBE_DIGITS 16

enum {
    REPO,
    HOME,
    DOCKER,
    SYSTEM
};

/* Each is mounted at its target in a chore, and in a workstation that has no berth-outer. */
static const struct folder {
    const char *name, *target;
} folders[] = {
    [REPO] = {OUTER_REPO, "/workspace"},
    [HOME] = {OUTER_HOME, "/home/agent"},
    [DOCKER] = {OUTER_DOCKER, "/var/lib/docker"},
    [SYSTEM] = {OUTER_SYSTEM, "/system"},
};

#define FOR_EACH_FOLDER(each)                                                                      \
    for (const struct folder *(each) = folders; (each) < folders + ARRAY_SIZE(folders); (each)++)

static bool is_bind(const struct record *record)
{
    return record->storage == STORAGE_BIND;
}

/* Whether the engine's containers have other user ids than this machine. It has been asked before.
 */
static bool maps_users(void)
{
    struct engine_info engine;

    return engine_info(&engine, IGNORE_ERROR) == 0 && engine.is_rootless;
}

struct docker_user docker_storage_user(const struct record *record)
{
    if (is_bind(record) && getuid() != 0 && !maps_users())
        return (struct docker_user){getuid(), getgid()};
    return (struct docker_user){IMAGE_USER, IMAGE_USER};
}

/* `data_dir` is the data folder as the controller sees it, or as the engine does. */
static char *bind_path(const struct record *record, const char *data_dir, const char *name)
{
    if (record->folder)
        return xasprintf("%s/%s", record->folder, name);
    return xasprintf("%s/workspaces/%s/%s", data_dir, record->id, name);
}

static char *source_of(const struct record *record, const struct folder *folder)
{
    if (is_bind(record))
        return bind_path(record, settings.host_data_dir ?: settings.data_dir, folder->name);
    return xasprintf("berth-%s-%s", record->id, folder->name);
}

static bool is_used(const struct record *record, const struct folder *folder)
{
    if (folder == &folders[SYSTEM])
        return record_has_outer(record) && record_has_systems(record);
    return folder != &folders[DOCKER] || record->profile != PROFILE_HARDENED;
}

static void add_mount(const struct record *record, const struct folder *folder, const char *outer,
                      cJSON *mounts)
{
    AUTO_FREE char *source = source_of(record, folder);
    AUTO_FREE char *target = docker_outer_target(outer, folder->name, folder->target);

    if (is_bind(record))
        docker_add_mount(mounts, "bind", source, target);
    else
        docker_volume_mount(mounts, source, target);
}

/*
 * A wrong HOST_DATA_DIR may exist and even hold an old copy, which would be mounted without a word.
 * Only the right one has a folder that was made just now, and the engine refuses a missing source.
 */
static int check_host_data_dir(struct error *err)
{
    static bool proven;
    char name[PROBE_DIGITS + 1];

    if (proven || !settings.host_data_dir)
        return 0;
    random_hex(name, sizeof(name));

    AUTO_FREE char *ours = xasprintf("%s/probe-%s", settings.data_dir, name);
    AUTO_FREE char *theirs = xasprintf("%s/probe-%s", settings.host_data_dir, name);
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();

    docker_add_mount(mounts, "bind", theirs, "/probe");
    int r = fs_mkdirs(ours, 0700, err) ?: docker_run_chore(NULL, mounts, err);
    rmdir(ours);
    if (r < 0 && strstr(err->message, theirs))
        return error_set(err, r,
                         "on the engine's machine, %s is not Berth's data folder; the owner must "
                         "set HOST_DATA_DIR to that folder's path there, or BERTH_STORAGE=volume",
                         settings.host_data_dir);
    proven = r == 0;
    return r;
}

static int check_engine_sees_folders(const struct record *record, struct error *err)
{
    return is_bind(record) && !record->folder ? check_host_data_dir(err) : 0;
}

int docker_storage_mount(const struct record *record, const char *outer, cJSON *mounts,
                         struct error *err)
{
    FOR_EACH_FOLDER(folder)
        if (is_used(record, folder))
            add_mount(record, folder, outer, mounts);
    return check_engine_sees_folders(record, err);
}

int docker_storage_mount_for_chore(const struct record *record, cJSON *mounts, struct error *err)
{
    add_mount(record, &folders[REPO], NULL, mounts);
    add_mount(record, &folders[HOME], NULL, mounts);
    return check_engine_sees_folders(record, err);
}

static int find_folder(const char *path, struct error *err)
{
    struct stat st;

    if (stat(path, &st) == 0)
        return S_ISDIR(st.st_mode) ? 0 : -ENOENT;
    return errno == ENOTDIR ? -ENOENT : error_errno(err, "cannot look for %s", path);
}

/* As the controller knows it. */
static char *place_of(const struct record *record, const struct folder *folder)
{
    return is_bind(record) ? bind_path(record, settings.data_dir, folder->name)
                           : source_of(record, folder);
}

static int find_one(const struct record *record, const struct folder *folder, struct error *err)
{
    AUTO_FREE char *place = place_of(record, folder);

    return is_bind(record) ? find_folder(place, err) : docker_volume_call("GET", place, err);
}

int docker_storage_find(const struct record *record, struct buf *missing, struct error *err)
{
    FOR_EACH_FOLDER(folder) {
        AUTO_FREE char *place = place_of(record, folder);

        int r = is_used(record, folder) ? find_one(record, folder, err) : 0;
        if (r == -ENOENT)
            buf_printf(missing, "%s%s should be the %s %s", missing->len ? ", and " : "",
                       folder == &folders[SYSTEM] ? "its system" : folder->target,
                       is_bind(record) ? "folder" : "Docker volume", place);
        else if (r < 0)
            return r;
    }
    return 0;
}

int docker_storage_mount_whole(const struct record *record, const char *parent, bool read_only,
                               cJSON *mounts, struct error *err)
{
    FOR_EACH_FOLDER(folder) {
        int r = find_one(record, folder, err);
        if (r == -ENOENT)
            continue;
        if (r < 0)
            return r;

        add_mount(record, folder, parent, mounts);
        cJSON *mount = cJSON_GetArrayItem(mounts, cJSON_GetArraySize(mounts) - 1);
        json_set_bool(mount, "ReadOnly", read_only);
        if (is_bind(record))
            json_set(mount, "BindOptions", JSON_OF({"NonRecursive", json_bool(true)}));
    }
    return check_engine_sees_folders(record, err);
}

static int make_folders(const struct record *record, struct error *err)
{
    struct docker_user user = docker_storage_user(record);

    int r = check_engine_sees_folders(record, err);
    if (r < 0)
        return r;
    FOR_EACH_FOLDER(folder) {
        AUTO_FREE char *path = place_of(record, folder);
        bool is_for_user =
            record->profile == PROFILE_HARDENED && folder != &folders[SYSTEM] && !maps_users();

        if (access(path, F_OK) == 0)
            continue;
        if ((r = fs_mkdirs(path, 0755, err)) < 0)
            return r;
        if (chmod(path, 0755) < 0 || (is_for_user && chown(path, user.uid, user.gid) < 0))
            return error_errno(err, "cannot prepare %s", path);
    }
    return 0;
}

/* Before the record says that they exist, or after a power cut they would count as lost. */
static int sync_folders(void *record, struct error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(folders); i++) {
        AUTO_FREE char *path = place_of(record, &folders[i]);

        r = access(path, R_OK) == 0 ? fs_sync(path, err) : 0;
    }
    return r;
}

/* The engine leaves a volume that exists as it is. */
static int make_volumes(const struct record *record, struct error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(folders); i++) {
        AUTO_FREE char *name = source_of(record, &folders[i]);
        AUTO_JSON cJSON *volume = cJSON_CreateObject();

        json_set_string(volume, "Name", name);
        r = engine_call("POST", "/volumes/create", volume, NULL, err);
    }
    return r;
}

int docker_storage_make(const struct record *record, struct error *err)
{
    bool needs_chore = record->profile == PROFILE_HARDENED && (!is_bind(record) || maps_users());
    AUTO_RECORD struct record copy = record_copy(record); /* which no other fiber changes */

    int r = is_bind(record) ? make_folders(record, err) ?: fiber_offload(sync_folders, &copy, err)
                            : make_volumes(record, err);
    return r == 0 && needs_chore ? docker_storage_chown(record, err) : r;
}

/*
 * chown runs in a container that has only these folders, without what the host has mounted below
 * them, and follows no link. Root can write to any file, so the way back changes only the home
 * folder, where programs such as ssh refuse another user's files.
 */
int docker_storage_chown(const struct record *record, struct error *err)
{
    struct docker_user user = docker_storage_user(record);
    AUTO_FREE char *owner = xasprintf("%u:%u", user.uid, user.gid);
    const char *repo = folders[REPO].target, *home = folders[HOME].target;
    const char *to_user[] = {"chown", "-RPh", owner, repo, home, NULL};
    const char *to_root[] = {"chown", "-RPh", "--from", owner, "0:0", home, NULL};
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();
    cJSON *mount;

    int r = docker_storage_mount_for_chore(record, mounts, err);
    cJSON_ArrayForEach(mount, mounts)
        if (is_bind(record))
            json_set_bool(cJSON_AddObjectToObject(mount, "BindOptions"), "NonRecursive", true);
    return r
               ?: docker_run_chore(record->profile == PROFILE_HARDENED ? to_user : to_root, mounts,
                                   err);
}

static int remove_volumes(const struct record *record, struct error *err)
{
    FOR_EACH_FOLDER(folder) {
        AUTO_FREE char *name = source_of(record, folder);

        int r = docker_volume_call("DELETE", name, err);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

/* Succeeds only if they hold nothing. */
static int remove_folders(const struct record *record, struct error *err)
{
    AUTO_FREE char *parent = bind_path(record, settings.data_dir, "");

    FOR_EACH_FOLDER(folder) {
        AUTO_FREE char *path = place_of(record, folder);

        if (rmdir(path) < 0 && errno != ENOENT)
            return error_errno(err, "cannot remove %s", path);
    }
    rmdir(parent); /* an adopted one keeps the other product's own files */
    return 0;
}

int docker_storage_erase(const struct record *record, struct error *err)
{
    if (record->storage == STORAGE_VOLUME)
        return remove_volumes(record, err);
    if (!is_bind(record) || remove_folders(record, err) == 0)
        return 0;

    /* The files belong to any user, and the controller never looks into a workspace anyway. */
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();
    const char *empty_them[] = {"find",
                                folders[REPO].target,
                                folders[HOME].target,
                                folders[DOCKER].target,
                                folders[SYSTEM].target,
                                "-mindepth",
                                "1",
                                "-delete",
                                NULL};
    FOR_EACH_FOLDER(folder)
        add_mount(record, folder, NULL, mounts);
    return make_folders(record, err)
               ?: docker_run_chore(empty_them, mounts, err) ?: remove_folders(record, err);
}

int docker_storage_erase_system(const struct record *record, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" OUTER_FORMAT "/%s", folders[SYSTEM].target, name);
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();

    if (!*name || name[strspn(name, LETTERS_AND_DIGITS "-")])
        return error_set(err, EINVAL, "the record of %s names a system wrongly", record->name);
    int r = find_one(record, &folders[SYSTEM], err) ?: check_engine_sees_folders(record, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    add_mount(record, &folders[SYSTEM], NULL, mounts);
    return docker_run_chore((const char *[]){"rm", "-rf", "--one-file-system", path, NULL}, mounts,
                            err);
}

int docker_storage_copy_logins(const struct record *record, const char *folder, struct error *err)
{
    static const char script[] =
        "cd /logins && for entry in * .[!.]*; do"
        "  [ -e \"$entry\" ] || continue;"
        "  case $entry in"
        "    aws | azure | kube | docker) target=.$entry ;;"
        "    gcloud | gh) target=.config/$entry ;;"
        "    *) target=$entry ;;"
        "  esac;"
        "  mkdir -p /home/agent/.config &&"
        "  cp -aT --update=none -- \"$entry\" \"/home/agent/$target\" || exit;"
        "done";
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();

    json_set_bool(docker_add_mount(mounts, "bind", folder, "/logins"), "ReadOnly", true);
    return docker_storage_mount_for_chore(record, mounts, err)
               ?: docker_run_chore((const char *[]){"sh", "-c", script, NULL}, mounts, err);
}
