#include "agent/system/docker_layers.h"

#include "agent/system/whole_layer.h"
#include "lib/base/tree.h"
#include "lib/linux/overlay_marks.h"
#include "lib/protocol/control.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define SCRATCH "berth-converting"
#define CONTAINERD_LAYERS "containerd/daemon/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs"
#define LOWER_LIST_MAX (64 * KIB)

#define WAY_BACK "`berth workspace set NAME --profile privileged`"

/* The second is a Docker in one of this one's containers. A bottom layer has no such file. */
static const char *const lower_lists[] = {"overlay2/*/lower", "volumes/*/_data/overlay2/*/lower"};

static int note(const char *store, const char *step, struct error *err)
{
    if (lsetxattr(store, step, "", 0, 0) < 0)
        return error_errno(err, "cannot set %s on %s", step, store);
    return 0;
}

static int forget(const char *store, const char *step, struct error *err)
{
    if (lremovexattr(store, step) < 0 && errno != ENODATA)
        return error_errno(err, "cannot remove %s from %s", step, store);
    return 0;
}

static int remove_scratch(const char *store, struct error *err)
{
    AUTO_FREE char *scratch = xasprintf("%s/" SCRATCH, store);

    int r = tree_remove(AT_FDCWD, scratch);
    return r < 0 ? error_sys(err, r, "cannot remove %s", scratch) : 0;
}

/* `list` is LAYER/lower, which names the layers below, the nearest first, as in "l/A:l/B". */
static int make_layer_whole(const char *list, const char *scratch, struct error *err)
{
    AUTO_FREE char *layer = slice_to_string(SLICE(list, (size_t)(strrchr(list, '/') - list)));
    AUTO_FREE char *files = xasprintf("%s/diff", layer);
    AUTO_BUF struct buf text = BUF_LIMITED(LOWER_LIST_MAX);
    AUTO_JSON cJSON *lowers = cJSON_CreateArray();
    struct slice name;

    int r = fs_read(list, &text, err);
    for (struct slice rest = buf_slice(&text); r == 0 && slice_split(&rest, ':', &name);) {
        AUTO_FREE char *lower = xasprintf("%s/../%.*s/.", layer, SLICE_ARG(name));

        json_append_string(lowers, lower);
    }
    return r ?: whole_layer_make(files, lowers, scratch, err);
}

static off_t size_of(const char *path)
{
    struct stat st;

    return stat(path, &st) < 0 ? 0 : st.st_size;
}

/* A layer's list is longer than that of any layer below it. */
static int lowest_first(const void *a, const void *b)
{
    off_t first = size_of(*(char *const *)a), second = size_of(*(char *const *)b);

    return (first > second) - (first < second);
}

static int make_layers_whole(const char *store, const char *pattern, struct error *err)
{
    AUTO_FREE char *scratch = xasprintf("%s/" SCRATCH, store);
    CLEANUP(globfree) glob_t lists = {0};
    int r = 0;

    if (fs_glob(store, pattern, GLOB_NOSORT, &lists) == 0)
        qsort(lists.gl_pathv, lists.gl_pathc, sizeof(*lists.gl_pathv), lowest_first);
    for (size_t i = 0; r == 0 && i < lists.gl_pathc; i++)
        r = make_layer_whole(lists.gl_pathv[i], scratch, err);
    return r;
}

/* Only containerd's own database knows which of these lies on which. */
static int check_containerd_layers(const char *store, struct error *err)
{
    CLEANUP(globfree) glob_t layers = {0};
    int r = 0;

    fs_glob(store, CONTAINERD_LAYERS, GLOB_NOSORT, &layers);
    for (size_t i = 0; r == 0 && i < layers.gl_pathc; i++)
        r = whole_layer_check(layers.gl_pathv[i], err);
    return r;
}

static bool has_any(const char *store, const char *pattern)
{
    CLEANUP(globfree) glob_t found = {0};

    return fs_glob(store, pattern, GLOB_NOSORT, &found) == 0;
}

/* berth-outer has not been through this folder, which does no harm while it has no layers. */
static int adopt_unconverted(const char *store, struct error *err)
{
    if (!has_any(store, lower_lists[0]) && !has_any(store, CONTAINERD_LAYERS))
        return note(store, MARKS_BEGUN, err) ?: note(store, MARKS_RENAMED, err);
    if (streq(store, CONTROL_DOCKER_DATA))
        return error_set(err, EIO,
                         "their conversion failed, and the container's log says why. It is tried "
                         "again at the workspace's next start");
    return error_set(err, ENOTSUP,
                     "only those in " CONTROL_DOCKER_DATA " are converted, and data-root is %s",
                     store);
}

static int come_inside(const char *data_root, const char *store, struct error *err)
{
    int r = overlay_has_mark(store, MARKS_RENAMED) ? 0 : adopt_unconverted(store, err);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(lower_lists); i++)
        r = make_layers_whole(data_root, lower_lists[i], err);
    r = r ?: check_containerd_layers(data_root, err);
    r = r ?: remove_scratch(data_root, err) ?: note(store, MARKS_WHOLE, err);
    if (r < 0)
        return error_set(err, r,
                         "Docker would show wrong files from the layers that it stored while "
                         "privileged: %s. To use, save or remove them, the owner can run " WAY_BACK,
                         err->message);
    return 0;
}

static int go_outside(const char *data_root, const char *store, struct error *err)
{
    int r = forget(store, MARKS_WHOLE, err) ?: forget(store, MARKS_RENAMED, err);

    r = r ?: overlay_rename_marks(store, MARKS_INSIDE, MARKS_PRIVILEGED, err);
    r = r ?: remove_scratch(data_root, err) ?: forget(store, MARKS_BEGUN, err);
    return r < 0 ? error_wrap(err, r,
                              "Docker cannot use the layers that it stored behind the boundary")
                 : 0;
}

int docker_layers_prepare(const char *data_root, bool is_inside, struct error *err)
{
    int r = fs_mkdirs(data_root, 0710, err);
    if (r < 0)
        return r;
    AUTO_FREE char *real = realpath(data_root, NULL);
    if (!real)
        return error_errno(err, "cannot find %s", data_root);

    const char *store = skip_folder(real, CONTROL_DOCKER_DATA) ? CONTROL_DOCKER_DATA : real;
    if (!is_inside)
        return overlay_has_mark(store, MARKS_BEGUN) ? go_outside(real, store, err) : 0;

    /* A file system with no attributes has no marks. */
    return overlay_has_mark(store, MARKS_WHOLE) || errno == ENOTSUP ? 0
                                                                    : come_inside(real, store, err);
}
