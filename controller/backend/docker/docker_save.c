#include "controller/backend/docker/docker_save.h"

#include "controller/backend/docker/docker_bundle.h"
#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_storage.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/database.h"

#include <archive.h>
#include <archive_entry.h>

#define TAG_DIGITS 16
#define TAR_OVERHEAD (32 * KIB)
#define OLD_VOLUMES "/home/agent/old-volumes"

DEFINE_AUTO(struct archive *, archive_write_free)
DEFINE_AUTO(struct archive_entry *, archive_entry_free)

int docker_save_check(const struct record *next, struct error *err)
{
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();

    return docker_bundle_mount(next, BUNDLE_DIR, mounts, err);
}

/* A pin from the first moment, so that one which a killed controller ordered is let go of too. */
static char *new_tag(void)
{
    char digits[TAG_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    return xasprintf("%s-saved-%s", database_instance(), digits);
}

static int call_image(const char *method, const char *name, const char *action, cJSON **reply,
                      struct error *err)
{
    AUTO_FREE char *path = xasprintf("/images/%s%s", name, action);

    return engine_call(method, path, NULL, reply, err);
}

static cJSON *member_or_new(cJSON *object, const char *key, cJSON *(*make)(void))
{
    if (!json_get(object, key) || cJSON_IsNull(json_get(object, key)))
        json_set(object, key, make());
    return json_get(object, key);
}

/* The image's own. The label keeps other workspaces from asking for it: see docker_image.h. */
static cJSON *original_config(const cJSON *image, const struct record *record)
{
    const cJSON *original = json_get(image, "Config");
    cJSON *config =
        cJSON_IsObject(original) ? cJSON_Duplicate(original, true) : cJSON_CreateObject();

    json_set_string(member_or_new(config, "Labels", cJSON_CreateObject), LABEL_WORKSPACE,
                    record->id);
    return config;
}

static bool has_variable(const cJSON *env, struct slice name)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, env) {
        struct slice rest = slice_of(json_as_string(each)), key;

        if (slice_split(&rest, '=', &key) && slice_equal(key, name))
            return true;
    }
    return false;
}

/* A commit takes from the container whatever is left unsaid. A name with no value is unset. */
static void mask_container_config(cJSON *config, const cJSON *container)
{
    cJSON *env = member_or_new(config, "Env", cJSON_CreateArray);
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(container, "Env")) {
        struct slice rest = slice_of(json_as_string(each)), name;

        if (slice_split(&rest, '=', &name) && !has_variable(env, name))
            cJSON_AddItemToArray(env, json_text(name));
    }
    member_or_new(config, "Entrypoint", cJSON_CreateArray);
    json_set_string(json_get(config, "Labels"), LABEL_CONTROLLER, "");
}

/* It takes as long as copying all that was changed. */
static int commit(const cJSON *container, const cJSON *config, const char *tag, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/commit?container=%s&repo=" PIN_REPOSITORY "&tag=%s",
                                     json_get_string(container, "Id") ?: "", tag);
    AUTO_JSON cJSON *masked = cJSON_Duplicate(config, true);
    AUTO_RESPONSE struct http_response response = {0};

    mask_container_config(masked, json_get(container, "Config"));
    return engine_open("POST", path, masked, &response, err);
}

/* A proxy's address has one before an @. */
static bool has_password(const cJSON *container, const cJSON *config)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(json_get(container, "Config"), "Env"))
        if (strchr(json_as_string(each) ?: "", '@') &&
            !json_array_has(json_get(config, "Env"), json_as_string(each)))
            return true;
    return false;
}

/* The containerd image store does not, and could not load an image without its layers. */
static int ask_if_images_record_containers(struct error *err)
{
    AUTO_JSON cJSON *info = NULL;
    const cJSON *pair;

    int r = engine_call("GET", "/info", NULL, &info, err);
    cJSON_ArrayForEach(pair, json_get(info, "DriverStatus"))
        if (json_array_has(pair, "io.containerd.snapshotter.v1"))
            return false;
    return r ?: true;
}

static bool add_file(struct archive *tar, const char *name, const struct buf *text)
{
    AUTO(archive_entry_free) struct archive_entry *header = archive_entry_new();

    archive_entry_set_pathname(header, name);
    archive_entry_set_mode(header, AE_IFREG | 0644);
    archive_entry_set_size(header, (la_int64_t)text->len);
    return archive_write_header(tar, header) == ARCHIVE_OK &&
           archive_write_data(tar, buf_slice(text).data, text->len) == (la_ssize_t)text->len;
}

static int load(const cJSON *manifest, const cJSON *description, struct error *err)
{
    AUTO_BUF struct buf manifest_text = {0}, description_text = {0};
    size_t len = 0;

    json_print(&manifest_text, manifest);
    json_print(&description_text, description);
    size_t size = manifest_text.len + description_text.len + TAR_OVERHEAD;
    AUTO_FREE char *bytes = xmalloc(size);
    AUTO(archive_write_free) struct archive *tar = archive_write_new();

    if (archive_write_set_format_ustar(tar) < 0 ||
        archive_write_open_memory(tar, bytes, size, &len) < 0 ||
        !add_file(tar, "manifest.json", &manifest_text) ||
        !add_file(tar, "config.json", &description_text) || archive_write_close(tar) < 0)
        return error_set(err, EIO, "cannot describe the image: %s", archive_error_string(tar));
    return engine_upload("/images/load?quiet=true", SLICE(bytes, len), err);
}

/* An image with the layers of `committed` and nothing else of it. The engine has those already. */
static int load_with_config(const cJSON *committed, const cJSON *config, const char *name,
                            struct error *err)
{
    static const char *const fields[][2] = {{"architecture", "Architecture"},
                                            {"variant", "Variant"},
                                            {"os", "Os"},
                                            {"created", "Created"}};
    const cJSON *layers = json_get(json_get(committed, "RootFS"), "Layers");
    AUTO_JSON cJSON *description = cJSON_CreateObject(), *manifest = cJSON_CreateArray();
    cJSON *root = cJSON_AddObjectToObject(description, "rootfs");
    cJSON *entry = json_append_object(manifest);

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        json_set_string(description, fields[i][0], json_get_string(committed, fields[i][1]));
    json_set(description, "config", cJSON_Duplicate(config, true));
    json_set_string(root, "type", "layers");
    json_set(root, "diff_ids", cJSON_Duplicate(layers, true));
    json_set_string(entry, "Config", "config.json");
    json_set(entry, "Layers", cJSON_Duplicate(layers, true));
    json_append_string(cJSON_AddArrayToObject(entry, "RepoTags"), name);
    return load(manifest, description, err);
}

/* A committed image also records its container's variables, where `docker save` would take them. */
static int replace_with_clean(cJSON **image, const char *name, const cJSON *config,
                              struct error *err)
{
    AUTO_FREE char *tag = new_tag(), *clean = xasprintf(PIN_REPOSITORY ":%s", tag);

    int r = ask_if_images_record_containers(err);
    if (r <= 0 || (r = load_with_config(*image, config, clean, err)) < 0)
        return r;
    cJSON_Delete(TAKE_PTR(*image));
    return call_image("GET", clean, "/json", image, err)
               ?: call_image("DELETE", name, "?noprune=true", NULL, err);
}

static int save_layer(const struct record *record, const cJSON *container, struct record *next,
                      struct error *err)
{
    AUTO_FREE char *tag = new_tag(), *name = xasprintf(PIN_REPOSITORY ":%s", tag);
    AUTO_JSON cJSON *original = NULL, *saved = NULL;

    /* The containerd image store forgets an image whose name has gone to another. */
    int r = call_image("GET", json_get_string(container, "Image") ?: "", "/json", &original, err);
    if (r < 0 && r != -ENOENT)
        return r;

    AUTO_JSON cJSON *config = original_config(original, record);
    r = commit(container, config, tag, err) ?: call_image("GET", name, "/json", &saved, err);
    if (r == 0 && has_password(container, config))
        r = replace_with_clean(&saved, name, config, err);
    if (r == 0)
        record_set(&next->image_id, json_get_string(saved, "Id"));
    return r;
}

static bool was_asked_for(const cJSON *container, const char *target)
{
    const cJSON *mount;

    cJSON_ArrayForEach(mount, json_get(json_get(container, "HostConfig"), "Mounts"))
        if (streq(json_get_string(mount, "Target"), target))
            return true;
    return false;
}

/* Those that its image declares are in no layer, and go with the container. */
static int save_volumes(const struct record *record, const cJSON *container, struct buf *notice,
                        struct error *err)
{
    const char *const copy[] = {"cp", "-aT", "/volumes", OLD_VOLUMES, NULL};
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();
    AUTO_BUF struct buf paths = {0};
    const cJSON *mount;

    cJSON_ArrayForEach(mount, json_get(container, "Mounts")) {
        const char *name = json_get_string(mount, "Name");
        const char *path = json_get_string(mount, "Destination");

        if (!name || !path || was_asked_for(container, path))
            continue;
        AUTO_FREE char *target = xasprintf("/volumes%s", path);
        json_set_bool(docker_add_mount(mounts, "volume", name, target), "ReadOnly", true);
        buf_printf(&paths, "%s%s", paths.len ? ", " : "", path);
    }
    if (!paths.len)
        return 0;
    buf_printf(notice,
               "What it had in its image's volumes (%s) is now in " OLD_VOLUMES
               "; copy that back with `cp -a`.",
               buf_string(&paths));
    return docker_storage_mount_for_chore(record, mounts, err)
               ?: docker_run_chore(copy, mounts, err);
}

int docker_save_system(const struct record *record, struct record *next, struct buf *notice,
                       struct error *err)
{
    AUTO_JSON cJSON *container = NULL;

    int r = docker_container_call("GET", record->id, record->generation, "/json", NULL, &container,
                                  err);
    return r ?: save_volumes(record, container, notice, err)
                    ?: save_layer(record, container, next, err);
}
