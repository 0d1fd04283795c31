#include "controller/backend/docker/docker_copies.h"

#include "controller/backend/docker/docker_disk.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/archive/transfer.h"
#include "lib/base/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER "images/v1"
#define UNFINISHED "new"
#define OWN_PREFIX "own-"

/* Such a name stands for its content. Before Docker 25, a layer had the second kind. */
#define LAYERS "{blobs/sha256/*,*/layer.tar}"

static char *path_of(const char *name)
{
    return xasprintf("%s/" FOLDER "/%s", settings.data_dir, name);
}

static bool exists(const char *name)
{
    AUTO_FREE char *path = path_of(name);

    return access(path, F_OK) == 0;
}

static char *link_name(const char *image_name)
{
    AUTO_FREE char *escaped = http_escape(image_name);

    return xasprintf(OWN_PREFIX "%s", escaped);
}

/* The digits of the image that was Berth's own under that name, or NULL. */
static char *read_own(const char *image_name)
{
    AUTO_FREE char *name = link_name(image_name), *path = path_of(name);
    char digits[IMAGE_ID_MAX] = "";

    return readlink(path, digits, sizeof(digits) - 1) > 0 ? xstrdup(digits) : NULL;
}

static void share_layer(int folder, const char *layer)
{
    AUTO(closedir) DIR *copies = tree_open(folder, ".");
    AUTO_FREE char *ours = xasprintf(UNFINISHED "/%s", layer);

    for (const char *copy; copies && (copy = tree_next_name(copies));) {
        AUTO_FREE char *theirs = xasprintf("%s/%s", copy, layer);
        struct stat st;

        if (streq(copy, UNFINISHED) || fstatat(folder, theirs, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(st.st_mode) || linkat(folder, theirs, folder, UNFINISHED "/link", 0) < 0)
            continue;
        renameat(folder, UNFINISHED "/link", folder, ours);
        unlinkat(folder, UNFINISHED "/link", 0);
        return;
    }
}

/* On a thread. A copy is whole, or not there. */
static int finish_copy(void *digits, struct error *err)
{
    AUTO_FREE char *top = path_of(""), *unfinished = path_of(UNFINISHED);
    AUTO_CLOSE int folder = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(globfree) glob_t layers = {0};

    fs_glob(unfinished, LAYERS, GLOB_BRACE, &layers);
    for (size_t i = 0; i < layers.gl_pathc; i++)
        share_layer(folder, layers.gl_pathv[i] + strlen(unfinished) + 1);
    if (faccessat(folder, UNFINISHED "/manifest.json", F_OK, 0) < 0 || syncfs(folder) < 0 ||
        renameat(folder, UNFINISHED, folder, digits) < 0)
        return error_errno(err, "cannot finish %s", unfinished);
    return 0;
}

static int remove_path(void *path, struct error *err)
{
    int r = tree_remove(AT_FDCWD, path);

    return r < 0 ? error_sys(err, r, "cannot remove %s", (char *)path) : 0;
}

static int remove_entry(const char *name, struct error *err)
{
    AUTO_FREE char *path = path_of(name);
    SCOPED_SHIELD();

    return fiber_offload_long(remove_path, path, err);
}

static int receive(void *id, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/images/%s/get", (char *)id), *folder = path_of(UNFINISHED);
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_RESPONSE struct http_response response = {0};
    struct disk_guard guard = disk_guard_of(folder);
    const struct transfer_target target = {folder, .room = {disk_guard_take, &guard}};

    int r = engine_open("GET", path, NULL, &response, err)
                ?: transfer_unpack_tar(response.body, &target, &report, err);
    return r == 0 && report.skipped_count ? error_set(err, EPROTO, "it has odd files") : r;
}

/* The engine first makes a copy for itself, perhaps on the same disk. */
static int save(const char *id, struct error *err)
{
    char *digits = (char *)docker_image_digits(id);
    AUTO_FREE char *top = path_of("");
    struct docker_image image;

    if (exists(digits))
        return 0;
    int r = docker_image_inspect(id, &image, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r; /* it is another engine's, or lost already */

    r = fs_mkdirs(top, 0700, err) ?: disk_check_room(top, 2 * image.bytes, err);
    r = r ?: docker_disk_guard(image.bytes, receive, image.id, err);
    r = r ?: fiber_offload_long(finish_copy, digits, err);
    if (r < 0)
        remove_entry(UNFINISHED, IGNORE_ERROR);
    return r < 0 ? error_wrap(err, r, "cannot keep a copy of the image %.12s", digits) : 0;
}

static int save_own(const struct docker_image *own, struct error *err)
{
    AUTO_FREE char *name = link_name(own->name), *path = path_of(name);
    AUTO_FREE char *before = read_own(own->name), *unfinished = path_of(UNFINISHED);
    const char *digits = docker_image_digits(own->id);

    int r = save(own->id, err);
    if (r == 0 && !streq(before, digits) && exists(digits) &&
        (symlink(digits, unfinished) < 0 || rename(unfinished, path) < 0))
        return error_errno(err, "cannot make %s", path);
    return r;
}

static void add_own(const char *image_name, cJSON *names)
{
    AUTO_FREE char *name = link_name(image_name), *digits = read_own(image_name);

    if (!digits)
        return;
    json_append_string(names, name);
    json_append_string(names, digits);
}

static int remove_others(const char *const *ids, struct error *err)
{
    AUTO_FREE char *top = path_of("");
    AUTO(closedir) DIR *copies = tree_open(AT_FDCWD, top);
    AUTO_JSON cJSON *wanted = cJSON_CreateArray();
    int r = 0;

    for (size_t i = 0; ids[i]; i++)
        json_append_string(wanted, docker_image_digits(ids[i]));
    if (ids[0]) {
        add_own(settings.image, wanted);
        add_own(DEFAULT_IMAGE, wanted);
    }
    for (const char *name; r == 0 && copies && (name = tree_next_name(copies));)
        r = json_array_has(wanted, name) ? 0 : remove_entry(name, err);
    return r;
}

/* One that does not fit keeps no other from being copied. */
int docker_copies_keep_only(const char *const *ids, struct error *err)
{
    struct docker_image own;
    struct error later;

    int r = remove_others(ids, err);
    if (r < 0 || !ids[0] || !settings.keep_images)
        return r;
    r = docker_image_find_own(&own, err) ?: save_own(&own, err);
    r = r == -ENOENT ? 0 : r;
    for (size_t i = 0; ids[i] && fiber_status() == 0; i++) {
        int saved = save(ids[i], r < 0 ? &later : err);

        r = r ?: saved;
    }
    return r ?: remove_others(ids, err); /* such as an earlier image of Berth's own */
}

static int send_copy(const char *digits, struct error *err)
{
    AUTO_FREE char *folder = path_of(digits);
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_STREAM struct stream *upload = NULL;

    return engine_begin_upload("/images/load?quiet=true", &upload, err)
               ?: transfer_pack_tar(&(struct transfer_source){.path = folder}, engine_upload_part, upload,
                                    &report, err)
                      ?: engine_end_upload(upload, err);
}

/* Workspaces that start together load it once. */
static int load(void *digits, struct error *err)
{
    static struct fiber_lock loading;
    struct docker_image image;

    int r = fiber_lock(&loading);
    if (r < 0)
        return error_sys(err, r, "another image is being loaded");
    if ((r = docker_image_inspect(digits, &image, err)) == -ENOENT)
        r = send_copy(digits, err) ?: docker_image_inspect(digits, &image, err);
    fiber_unlock(&loading);
    return r;
}

static int explain_load(int r, const char *digits, struct error *err)
{
    if (r == 0)
        return 0;
    return error_wrap(err, r == -ENOENT ? -EREMOTE : r,
                      "the engine has lost an image, and cannot load its copy in %s/" FOLDER "/%s",
                      settings.data_dir, digits);
}

int docker_copies_load(const char *id, const struct rpc_progress *progress, struct error *err)
{
    char *digits = (char *)docker_image_digits(id);

    if (!exists(digits))
        return -ENOENT;
    if (progress)
        progress->report("Loading its image again, which the engine had lost", progress->context);
    return explain_load(docker_disk_guard(0, load, digits, err), digits, err);
}

/* With no image of Berth's, no helper can watch the engine's disk. */
int docker_copies_load_named(const char *name, struct error *err)
{
    AUTO_FREE char *digits = read_own(name);
    struct docker_image other;

    /* The owner may have given the name to another image. */
    if (!digits || docker_image_inspect(name, &other, err) == 0)
        return -ENOENT;
    return explain_load(load(digits, err) ?: docker_image_tag(digits, name, err), digits, err);
}

int docker_copies_load_own(struct error *err)
{
    int r = docker_copies_load_named(settings.image, err);

    return r == -ENOENT ? docker_copies_load_named(DEFAULT_IMAGE, err) : r;
}
