#include "agent/system/whole_layer.h"

#include "lib/base/tree.h"
#include "lib/linux/overlay_marks.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define OPAQUE MARKS_INSIDE "opaque"
#define REDIRECT MARKS_INSIDE "redirect"
#define METACOPY MARKS_INSIDE "metacopy"

/* Functions with no `err` return 0 or a negative errno. */
#define CALL(expression) ((expression) < 0 ? -errno : 0)

static bool is_whiteout(const struct stat *st)
{
    return S_ISCHR(st->st_mode) && st->st_rdev == 0;
}

/* A `stack` lists the paths that an overlay merges into one entry, the uppermost first. */
static cJSON *look_up(const cJSON *stack, struct slice name)
{
    cJSON *found = cJSON_CreateArray();
    const cJSON *folder;
    struct stat st;

    cJSON_ArrayForEach(folder, stack) {
        AUTO_FREE char *path = xasprintf("%s/%.*s", folder->valuestring, SLICE_ARG(name));

        /* One that cannot be looked at is listed, so that its use fails. */
        if (lstat(path, &st) < 0) {
            if (errno == ENOENT || errno == ENOTDIR)
                continue;
            st.st_mode = S_IFDIR;
        }
        if (S_ISDIR(st.st_mode) || (!found->child && !is_whiteout(&st)))
            cJSON_AddItemToArray(found, cJSON_CreateString(path)); /* it need not be UTF-8 */
        if (!S_ISDIR(st.st_mode) || overlay_has_mark(path, OPAQUE))
            break;
    }
    return found;
}

static cJSON *look_up_path(const cJSON *stack, const char *path)
{
    cJSON *found = cJSON_Duplicate(stack, true);
    struct slice name;

    for (struct slice rest = slice_of(path + (*path == '/')); slice_split(&rest, '/', &name);) {
        AUTO_JSON cJSON *above = found;

        found = look_up(above, name);
    }
    return found;
}

/* What lies below `path`, which is in `layer`. A redirect is a name, or a path from the top. */
static cJSON *find_below(const char *layer, const char *path, const cJSON *lowers)
{
    char redirect[PATH_MAX] = "";

    if (streq(path, layer))
        return cJSON_Duplicate(lowers, true);
    lgetxattr(path, REDIRECT, redirect, sizeof(redirect) - 1);
    if (*redirect == '/')
        return look_up_path(lowers, redirect);

    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = slice_to_string(SLICE(path, (size_t)(slash - path)));
    AUTO_JSON cJSON *stack = find_below(layer, parent, lowers);
    return look_up_path(stack, *redirect ? redirect : slash + 1);
}

static int copy_extended_attributes(const char *from, const char *to)
{
    AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX), *value = xmalloc(XATTR_SIZE_MAX);

    ssize_t total = llistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; name < names + MAX(total, 0); name += strlen(name) + 1) {
        if (skip_prefix(name, MARKS_INSIDE) || streq(name, "security.selinux"))
            continue;
        ssize_t len = lgetxattr(from, name, value, XATTR_SIZE_MAX);
        if (len < 0 || lsetxattr(to, name, value, (size_t)len, 0) < 0)
            return -errno;
    }
    return CALL(total);
}

static int set_times(const char *path, const struct stat *st)
{
    const struct timespec times[] = {st->st_atim, st->st_mtim};

    return CALL(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

/* The owner comes first, since changing it takes away set-id bits and capabilities. */
static int copy_attributes(const char *from, const char *to)
{
    struct stat st;

    if (lstat(from, &st) < 0 || lchown(to, st.st_uid, st.st_gid) < 0 ||
        (!S_ISLNK(st.st_mode) && chmod(to, st.st_mode) < 0))
        return -errno;
    return copy_extended_attributes(from, to) ?: set_times(to, &st);
}

static int copy_data(const char *from, const char *to)
{
    AUTO_CLOSE int source = open(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_CLOSE int target = source < 0 ? -1 : open(to, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    ssize_t len = target;

    while (target >= 0 && (len = copy_file_range(source, NULL, target, NULL, GIB, 0)) > 0)
        continue;
    return CALL(len) ?: CALL(fsync(target));
}

static int make_like(const char *from, const struct stat *st, const char *to)
{
    char target[PATH_MAX] = "";

    if (S_ISDIR(st->st_mode))
        return CALL(mkdir(to, 0700));
    if (S_ISLNK(st->st_mode))
        return CALL(readlink(from, target, sizeof(target) - 1)) ?: CALL(symlink(target, to));
    return CALL(mknod(to, st->st_mode & S_IFMT, st->st_rdev));
}

/* The copy appears complete, or not at all. That of a folder is empty. */
static int copy_entry(const char *from, const char *to, bool with_data, const char *scratch)
{
    AUTO_FREE char *part = xasprintf("%s/part", scratch);
    struct stat st;

    mkdir(scratch, 0700);
    int r = CALL(lstat(from, &st)) ?: tree_remove(AT_FDCWD, part) ?: make_like(from, &st, part);
    if (r == 0 && with_data && S_ISREG(st.st_mode))
        r = copy_data(from, part);
    return r ?: copy_attributes(from, part) ?: CALL(rename(part, to));
}

static int fill_folder(const char *folder, const cJSON *stack, const char *scratch);

static int fill_entry(const char *folder, const char *name, const cJSON *below, const char *scratch)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    struct stat st;

    int r = CALL(lstat(path, &st));
    if (r == -ENOENT)
        r = copy_entry(below->child->valuestring, path, true, scratch) ?: CALL(lstat(path, &st));
    if (r < 0 || !S_ISDIR(st.st_mode) || overlay_has_mark(path, OPAQUE))
        return r;
    return fill_folder(path, below, scratch) ?: set_times(path, &st);
}

/* Copies into `folder` all that shows through it. */
static int fill_folder(const char *folder, const cJSON *stack, const char *scratch)
{
    int r = 0;

    for (const cJSON *lower = stack->child; lower && r == 0; lower = lower->next) {
        AUTO(closedir) DIR *names = tree_open(AT_FDCWD, lower->valuestring);

        if (!names)
            return errno == ENOTDIR || errno == ELOOP ? 0 : -errno;
        for (const char *name; r == 0 && (name = tree_next_name(names));) {
            AUTO_JSON cJSON *seen = look_up(stack, slice_of(name));

            /* Each name once, for the uppermost folder that has it. */
            if (seen->child && skip_folder(seen->child->valuestring, lower->valuestring))
                r = fill_entry(folder, name, seen, scratch);
        }
        r = r ?: -errno;
    }
    return r;
}

/* In a folder that merges with no other, the kernel would list them. */
static int remove_whiteouts(const char *path)
{
    struct stat st;

    int r = CALL(lstat(path, &st));
    if (r < 0 || !S_ISDIR(st.st_mode))
        return r ?: is_whiteout(&st) ? CALL(unlink(path)) : 0;

    AUTO(closedir) DIR *names = tree_open(AT_FDCWD, path);
    for (const char *name; names && r == 0 && (name = tree_next_name(names));) {
        AUTO_FREE char *child = xasprintf("%s/%s", path, name);

        r = remove_whiteouts(child);
    }
    return r ?: errno ? -errno : set_times(path, &st);
}

/* Once it is opaque it has been filled, and its whiteouts are needed no more. */
static int make_folder_whole(const FTSENT *entry, const cJSON *below, const char *scratch)
{
    const char *path = entry->fts_path;

    int r = overlay_has_mark(path, OPAQUE)
                ? 0
                : fill_folder(path, below, scratch) ?: CALL(lsetxattr(path, OPAQUE, "y", 1, 0));
    r = r ?: remove_whiteouts(path) ?: set_times(path, entry->fts_statp);
    return r ?: CALL(lremovexattr(path, REDIRECT));
}

/* In place, for its other names. Writing takes away some attributes, so they are saved first. */
static int make_file_whole(const FTSENT *entry, const cJSON *below, const char *scratch)
{
    AUTO_FREE char *saved = xasprintf("%s/%ju", scratch, (uintmax_t)entry->fts_statp->st_ino);
    const char *path = entry->fts_path;

    if (!below->child)
        return -ENOENT;
    int r = access(saved, F_OK) == 0 ? 0 : copy_entry(path, saved, false, scratch);
    r = r ?: copy_data(below->child->valuestring, path) ?: copy_attributes(saved, path);
    r = r ?: CALL(lremovexattr(path, METACOPY));
    if (r == 0)
        lremovexattr(path, REDIRECT); /* if it has one, which now means nothing */
    return r;
}

/* A folder comes after all that is in it, since those are found by way of its redirect. */
static int next_partial(FTS *walk, FTSENT **partial, struct error *err)
{
    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        bool is_file = entry->fts_info == FTS_F;

        if (entry->fts_errno && entry->fts_level > 0)
            return error_sys(err, entry->fts_errno, "cannot read %s", entry->fts_path);
        if ((is_file || entry->fts_info == FTS_DP) &&
            overlay_has_mark(entry->fts_accpath, is_file ? METACOPY : REDIRECT)) {
            *partial = entry;
            return 1;
        }
    }
    return errno ? error_errno(err, "cannot read a layer") : 0;
}

static FTS *open_layer(const char *layer)
{
    return fts_open((char *[]){(char *)layer, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
}

int whole_layer_make(const char *layer, const cJSON *lowers, const char *scratch, struct error *err)
{
    AUTO(fts_close) FTS *walk = open_layer(layer);
    FTSENT *entry = NULL;
    int r;

    while ((r = next_partial(walk, &entry, err)) > 0) {
        AUTO_JSON cJSON *below = find_below(layer, entry->fts_path, lowers);

        r = (entry->fts_info == FTS_F ? make_file_whole : make_folder_whole)(entry, below, scratch);
        if (r < 0)
            return error_sys(err, r, "cannot copy into %s what it refers to", entry->fts_path);
    }
    return r;
}

int whole_layer_check(const char *layer, struct error *err)
{
    AUTO(fts_close) FTS *walk = open_layer(layer);
    FTSENT *entry = NULL;

    int r = next_partial(walk, &entry, err);
    return r > 0 ? error_set(err, ENOTSUP,
                             "%s refers to a lower layer, which a user namespace does not allow",
                             entry->fts_path)
                 : r;
}
