#include "init/copier/walker.h"

#include "init/copier/attributes.h"
#include "lib/base/tree.h"
#include "lib/protocol/copier.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <search.h>
#include <sys/xattr.h>

/* Past COPIER_MEMORY the kernel would end the copier, which could not say why. */
#define FIRST_NAMES_MAX ((size_t)COPIER_MEMORY / 4 * 3)
#define FIRST_NAME_OVERHEAD 72 /* its numbers, its node in the tree, and malloc's share */

/* The first name of a file that has several. */
struct first_name {
    dev_t device;
    ino_t inode;
    char path[];
};

struct walker {
    enum part part;
    struct sink *sink;
    struct buf path;
    void *first_names; /* for tsearch */
    size_t first_names_bytes;
    char link[PATH_MAX], names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

static int compare_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct first_name, path));
}

/* Returns the path under which this file has been met before, or remembers this one. */
static const char *find_first_name(struct walker *walker, const struct stat *st, const char *path)
{
    AUTO_FREE struct first_name *name = xcalloc(1, sizeof(*name) + strlen(path) + 1);

    name->device = st->st_dev;
    name->inode = st->st_ino;
    memcpy(name->path, path, strlen(path));
    struct first_name **found = tsearch(name, &walker->first_names, compare_files);
    if (found && *found == name) {
        walker->first_names_bytes += FIRST_NAME_OVERHEAD + strlen(path);
        name = NULL;
    }
    return found && name ? (*found)->path : NULL;
}

static int read_attributes(struct walker *walker, int fd, struct buf *list)
{
    ssize_t len = flistxattr(fd, walker->names, sizeof(walker->names));
    struct slice name;

    if (len < 0)
        return errno == ENOTSUP ? 0 : -errno;
    for (struct slice rest = SLICE(walker->names, (size_t)len); slice_split(&rest, '\0', &name);) {
        len = fgetxattr(fd, name.data, walker->value, sizeof(walker->value));
        if (len < 0 && errno != ENODATA)
            return -errno;
        if (len >= 0)
            attributes_convert(list, walker->part, FROM_DISK, name.data,
                               SLICE(walker->value, (size_t)len));
    }
    return list->overflowed ? -E2BIG : 0;
}

/* By way of a descriptor that opens nothing, since something else may have taken the name. */
static int open_again(int place)
{
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", place);

    return open(self, O_RDONLY | O_CLOEXEC);
}

static struct file_entry describe(struct walker *walker, const struct stat *st)
{
    struct file_entry entry = {.part = walker->part,
                               .path = buf_string(&walker->path),
                               .link = "",
                               .mode = st->st_mode,
                               .uid = attributes_convert_id(walker->part, FROM_DISK, st->st_uid),
                               .gid = attributes_convert_id(walker->part, FROM_DISK, st->st_gid),
                               .device = st->st_rdev,
                               .size = S_ISREG(st->st_mode) ? st->st_size : 0,
                               .modified = st->st_mtim,
                               .fd = -1};
    bool may_be_linked = S_ISREG(st->st_mode) || S_ISLNK(st->st_mode) || S_ISFIFO(st->st_mode);
    const char *first =
        may_be_linked && st->st_nlink > 1 ? find_first_name(walker, st, entry.path) : NULL;

    entry.is_hard_link = first;
    entry.link = first ?: "";
    return entry;
}

static int add_entry(struct walker *walker, int place, const struct stat *st, struct error *err)
{
    AUTO_BUF struct buf attributes = BUF_LIMITED(ENTRY_ATTRIBUTES_MAX);
    struct file_entry entry = describe(walker, st);
    AUTO_CLOSE int fd = -1;
    int r = 0;

    if (walker->first_names_bytes > FIRST_NAMES_MAX)
        return error_set(err, E2BIG,
                         "the names of the files with hard links in %s take more than %zu MiB; "
                         "delete some, such as a package manager's store",
                         part_names[walker->part], FIRST_NAMES_MAX / MIB);
    if (entry_has_content(&entry) || S_ISDIR(entry.mode)) {
        fd = open_again(place);
        r = fd < 0 ? -errno : read_attributes(walker, fd, &attributes);
    } else if (S_ISLNK(entry.mode) && !entry.is_hard_link) {
        ssize_t len = readlinkat(place, "", walker->link, sizeof(walker->link) - 1);

        r = len < 0 ? -errno : 0;
        walker->link[MAX(len, 0)] = '\0';
        entry.link = walker->link;
    }
    if (r < 0)
        return error_sys(err, r, "cannot read " ENTRY_FORMAT, ENTRY_ARG(&entry));
    entry.attributes = buf_slice(&attributes);
    entry.fd = entry_has_content(&entry) ? fd : -1;
    return walker->sink->add(walker->sink, &entry, err);
}

static int fail(struct walker *walker, int code, struct error *err)
{
    return error_sys(err, code, "cannot read " ENTRY_FORMAT, part_names[walker->part],
                     buf_string(&walker->path));
}

static int add_tree(struct walker *walker, int folder, const char *name, int depth,
                    struct error *err);

static int add_children(struct walker *walker, int place, int depth, struct error *err)
{
    AUTO(closedir) DIR *folder = tree_open(place, ".");
    size_t len = walker->path.len;

    for (const char *name; folder && (name = tree_next_name(folder));) {
        if (depth >= ENTRY_DEPTH_MAX || len + strlen(name) >= ENTRY_PATH_MAX)
            return error_set(err, ENAMETOOLONG,
                             ENTRY_FORMAT
                             " goes on too far: a path has at most %d folders and %zu bytes",
                             part_names[walker->part], buf_string(&walker->path), ENTRY_DEPTH_MAX,
                             ENTRY_PATH_MAX);
        buf_printf(&walker->path, "%s%s", len ? "/" : "", name);
        int r = add_tree(walker, dirfd(folder), name, depth + 1, err);
        if (r < 0)
            return r;
        buf_truncate(&walker->path, len);
    }
    return errno && errno != ENOENT ? fail(walker, errno, err) : 0;
}

static int add_tree(struct walker *walker, int folder, const char *name, int depth,
                    struct error *err)
{
    AUTO_CLOSE int place = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;

    if (place < 0 || fstat(place, &st) < 0)
        return errno == ENOENT ? 0 : fail(walker, errno, err);
    if (S_ISSOCK(st.st_mode))
        return 0;
    int r = add_entry(walker, place, &st, err);
    return r < 0 || !S_ISDIR(st.st_mode) ? r : add_children(walker, place, depth, err);
}

int walker_run(const char *storage, const char *system, struct sink *sink, struct error *err)
{
    AUTO_FREE struct walker *walker = NEW(struct walker);
    int r = 0;

    walker->sink = sink;
    for (enum part part = 0; r == 0 && part < (system ? PARTS : PART_SYSTEM); part++) {
        AUTO_FREE char *top = part_folder(part, storage, system);

        walker->part = part;
        r = add_tree(walker, AT_FDCWD, top, 0, err);
        tdestroy(TAKE_PTR(walker->first_names), free);
        walker->first_names_bytes = 0;
    }
    buf_free(&walker->path);
    return r;
}
