#include "init/copier/writer.h"

#include "init/copier/attributes.h"
#include "init/copier/omissions.h"
#include "init/outer/ids.h"
#include "lib/base/fs.h"

#include <fcntl.h>
#include <linux/xattr.h>
#include <sys/xattr.h>

#define SPACE_OF_NAME 256
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int fail(const struct file_entry *entry, struct error *err)
{
    return error_errno(err, "cannot make " ENTRY_FORMAT, ENTRY_ARG(entry));
}

static int refuse(const struct file_entry *entry, const char *why, struct error *err)
{
    return error_set(err, EPERM, ENTRY_FORMAT " %s", ENTRY_ARG(entry), why);
}

static void omit_attribute(const struct file_entry *entry, const char *name)
{
    AUTO_FREE char *reason = xasprintf("its attribute %.100s", name);

    omissions_add(entry, reason);
}

/* A file system may have none, but a system would be wrong without its marks. */
static int set_attribute(const struct file_entry *entry, int fd, const char *name,
                         struct slice value, struct error *err)
{
    AUTO_BUF struct buf converted = {0};
    bool is_kept = attributes_convert(&converted, entry->part, TO_DISK, name, value);
    struct slice list = buf_slice(&converted);

    if (is_kept && attributes_next(&list, &name, &value) &&
        fsetxattr(fd, name, value.data, value.len, 0) == 0)
        return 0;
    if (is_kept &&
        ((errno != ENOTSUP && errno != EPERM) || skip_prefix(name, XATTR_TRUSTED_PREFIX)))
        return error_errno(err, "cannot set %.100s of " ENTRY_FORMAT, name, ENTRY_ARG(entry));
    omit_attribute(entry, name);
    return 0;
}

/* Where no root is admitted, all files are the hardened profile's user's. */
static bool set_owner(const struct file_entry *entry, int at, const char *name)
{
    return geteuid() != 0 ||
           fchownat(at, name, attributes_convert_id(entry->part, TO_DISK, entry->uid),
                    attributes_convert_id(entry->part, TO_DISK, entry->gid),
                    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

/* In this order, since a change of owner takes away set-id bits and capabilities. */
static int finish_file(const struct file_entry *entry, int fd, struct error *err)
{
    const struct timespec times[] = {entry->modified, entry->modified};
    mode_t lost = (entry->uid < IDS_COUNT ? 0 : S_ISUID) | (entry->gid < IDS_COUNT ? 0U : S_ISGID);
    struct slice rest = entry->attributes, value;

    int r = set_owner(entry, fd, "") ? 0 : fail(entry, err);
    for (const char *name; r == 0 && attributes_next(&rest, &name, &value);)
        r = set_attribute(entry, fd, name, value, err);
    if (r == 0 && (fchmod(fd, entry->mode & ALLPERMS & ~lost) < 0 || futimens(fd, times) < 0))
        return fail(entry, err);
    return r;
}

/* Takes `fd`. */
static void enter_folder(struct writer *writer, const struct file_entry *entry, int fd)
{
    struct open_folder *folder = &writer->folders[writer->depth++];

    *folder = (struct open_folder){fd, *entry, .path_len = strlen(entry->path)};
    buf_append(&folder->attributes, entry->attributes);
    buf_clear(&writer->path);
    buf_puts(&writer->path, entry->path);
}

static int leave_folder(struct writer *writer, struct error *err)
{
    struct open_folder *folder = &writer->folders[--writer->depth];

    folder->entry.path = buf_string(&writer->path);
    folder->entry.attributes = buf_slice(&folder->attributes);
    int r = finish_file(&folder->entry, folder->fd, err);
    fd_close(&folder->fd);
    buf_free(&folder->attributes);
    buf_truncate(&writer->path, writer->depth ? folder[-1].path_len : 0);
    return r;
}

static int end_part(struct writer *writer, struct error *err)
{
    int r = 0;

    while (r == 0 && writer->depth)
        r = leave_folder(writer, err);
    return r;
}

/* The way to its top is Berth's own, which no entry can change. */
static int begin_part(struct writer *writer, const struct file_entry *entry, struct error *err)
{
    AUTO_FREE char *top = part_folder(entry->part, writer->storage, writer->system);

    if (!S_ISDIR(entry->mode) || entry->is_hard_link || writer->has[entry->part])
        return refuse(entry, "must be a folder, and come once", err);
    int r = end_part(writer, err) ?: fs_mkdirs(top, 0755, err);
    int fd = r ?: open(top, OPEN_FOLDER);
    if (fd < 0)
        return r ?: fail(entry, err);
    writer->has[entry->part] = true;
    writer->room.disk = fd;
    writer->room.credit = 0;
    enter_folder(writer, entry, fd);
    return 0;
}

/* Returns the open folder that the entry is in, and sets its name there. */
static int find_folder(struct writer *writer, const struct file_entry *entry, const char **name,
                       struct error *err)
{
    const char *slash = strrchr(entry->path, '/');
    struct slice parent = SLICE(entry->path, slash ? (size_t)(slash - entry->path) : 0);
    int r = 0;

    *name = slash ? slash + 1 : entry->path;
    while (r == 0 && writer->depth > 1 && !slice_equal(buf_slice(&writer->path), parent))
        r = leave_folder(writer, err);
    if (r < 0)
        return r;
    if (!writer->depth || writer->folders[0].entry.part != entry->part || *entry->path == '/' ||
        !slice_equal(buf_slice(&writer->path), parent) || !entry_is_name(slice_of(*name)))
        return refuse(entry, "is not in a folder that comes right before it", err);
    return writer->folders[writer->depth - 1].fd;
}

static int make_folder(struct writer *writer, const struct file_entry *entry, int at,
                       const char *name, struct error *err)
{
    if (writer->depth == ARRAY_SIZE(writer->folders))
        return error_set(err, ELOOP, ENTRY_FORMAT " lies more than %d folders deep",
                         ENTRY_ARG(entry), ENTRY_DEPTH_MAX);
    int fd = mkdirat(at, name, 0700) < 0 ? -1 : openat(at, name, OPEN_FOLDER);
    if (fd < 0)
        return fail(entry, err);
    enter_folder(writer, entry, fd);
    return 0;
}

static int make_file(struct writer *writer, const struct file_entry *entry, int at,
                     const char *name, struct error *err)
{
    AUTO_CLOSE int fd = openat(at, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return fail(entry, err);
    return content_write(entry, fd, &writer->room, err) ?: finish_file(entry, fd, err);
}

/* The earlier name is looked up a step at a time from the part's top, through folders alone. */
static int make_hard_link(const struct writer *writer, const struct file_entry *entry, int at,
                          const char *name, struct error *err)
{
    AUTO_CLOSE int folder = dup(writer->folders[0].fd);
    struct slice rest = slice_of(entry->link), step;

    while (folder >= 0 && slice_split(&rest, '/', &step) && entry_is_name(step)) {
        AUTO_FREE char *text = slice_to_string(step);

        if (!rest.len)
            return linkat(folder, text, at, name, 0) < 0 ? fail(entry, err) : 0;
        AUTO_CLOSE int above = folder;
        folder = openat(above, text, OPEN_FOLDER | O_PATH);
    }
    return refuse(entry, "is a hard link to no earlier file of its part", err);
}

/* A symbolic link, a FIFO or a whiteout. None is ever opened. */
static int make_other(const struct file_entry *entry, int at, const char *name, struct error *err)
{
    const struct timespec times[] = {entry->modified, entry->modified};

    if (!S_ISLNK(entry->mode) && !S_ISFIFO(entry->mode) && !S_ISCHR(entry->mode))
        return refuse(entry, "is no kind of file that a workspace can have", err);
    int made = S_ISLNK(entry->mode) ? symlinkat(entry->link, at, name)
                                    : mknodat(at, name, entry->mode & (S_IFMT | ACCESSPERMS), 0);
    if (made < 0 || !set_owner(entry, at, name) ||
        utimensat(at, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(entry, err);
    return 0;
}

static int add(struct sink *sink, const struct file_entry *entry, struct error *err)
{
    struct writer *writer = CONTAINER_OF(sink, struct writer, sink);
    int64_t space = entry->is_hard_link ? SPACE_OF_NAME : SPACE_OF_INODE;
    const char *name = NULL;

    if (!writer->takes[entry->part])
        return 0;
    if (!*entry->path)
        return begin_part(writer, entry, err);
    if (entry_is_device(entry)) {
        if (entry->part != PART_IMAGE) /* no workstation sees an image's */
            omissions_add(entry, "a device node");
        return 0;
    }

    int at = find_folder(writer, entry, &name, err);
    int r =
        at < 0 ? at : content_take_room(&writer->room, space + (int64_t)entry->attributes.len, err);
    if (r < 0)
        return r;
    if (entry->is_hard_link)
        return make_hard_link(writer, entry, at, name, err);
    if (S_ISDIR(entry->mode))
        return make_folder(writer, entry, at, name, err);
    return S_ISREG(entry->mode) ? make_file(writer, entry, at, name, err)
                                : make_other(entry, at, name, err);
}

struct writer *writer_new(const char *storage, const char *system, bool takes_image,
                          struct space_limits limits)
{
    struct writer *writer = NEW(struct writer);

    writer->sink.add = add;
    writer->storage = storage;
    writer->system = system;
    writer->room.limits = limits;
    for (enum part part = 0; part < PARTS; part++)
        writer->takes[part] =
            part < PART_SYSTEM || (system && (part == PART_SYSTEM || takes_image));
    return writer;
}

static int sync_part(const struct writer *writer, enum part part, dev_t *synced, struct error *err)
{
    AUTO_FREE char *top = part_folder(part, writer->storage, writer->system);
    AUTO_CLOSE int fd = open(top, OPEN_FOLDER);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || (st.st_dev != *synced && syncfs(fd) < 0))
        return error_errno(err, "cannot write %s to the disk", part_names[part]);
    *synced = st.st_dev;
    return 0;
}

int writer_finish(struct writer *writer, struct error *err)
{
    dev_t synced = 0;

    int r = end_part(writer, err);
    for (enum part part = 0; r == 0 && part < PARTS; part++)
        r = writer->has[part] ? sync_part(writer, part, &synced, err) : 0;
    return r;
}

void writer_free(struct writer *writer)
{
    for (size_t i = 0; i < writer->depth; i++) {
        close(writer->folders[i].fd);
        buf_free(&writer->folders[i].attributes);
    }
    buf_free(&writer->path);
    free(writer);
}
