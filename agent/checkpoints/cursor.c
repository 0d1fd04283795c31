#include "agent/checkpoints/cursor.h"

#include "agent/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#define OPEN_FOLDER (O_PATH | O_DIRECTORY | O_CLOEXEC)
#define NANOSECONDS INT64_C(1000000000)
#define BLOCK_SIZE_IN_STAT 512

static int64_t nanoseconds(struct statx_timestamp time)
{
    int64_t limit = INT64_MAX / NANOSECONDS - 1;

    return MAX(MIN(time.tv_sec, limit), -limit) * NANOSECONDS + time.tv_nsec;
}

static bool is_mount(const struct cursor *cursor, const struct statx *st)
{
    if (st->stx_attributes_mask & STATX_ATTR_MOUNT_ROOT)
        return st->stx_attributes & STATX_ATTR_MOUNT_ROOT;
    return S_ISDIR(st->stx_mode) && makedev(st->stx_dev_major, st->stx_dev_minor) != cursor->device;
}

int cursor_describe(const struct cursor *cursor, int folder, const char *name,
                    struct file_entry *entry, int64_t *allocated)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;
    struct statx st;

    if (statx(folder, name, flags, STATX_BASIC_STATS, &st) < 0)
        return -errno;
    if (S_ISSOCK(st.stx_mode) || S_ISCHR(st.stx_mode) || S_ISBLK(st.stx_mode))
        return -ENOENT;

    *entry = (struct file_entry){.mode = st.stx_mode, .uid = st.stx_uid, .gid = st.stx_gid};
    entry->unsaved = is_mount(cursor, &st) ? UNSAVED_MOUNT : UNSAVED_NOT;
    if (S_ISREG(st.stx_mode) || S_ISLNK(st.stx_mode)) {
        entry->size = (int64_t)st.stx_size;
        entry->mtime = nanoseconds(st.stx_mtime);
    }
    if (S_ISREG(st.stx_mode)) {
        entry->ctime = nanoseconds(st.stx_ctime);
        entry->inode = (int64_t)st.stx_ino;
        entry->links = st.stx_nlink;
    }
    if (allocated)
        *allocated = (int64_t)st.stx_blocks * BLOCK_SIZE_IN_STAT;
    return 0;
}

int cursor_set_mode(int fd, mode_t mode)
{
    char name[sizeof("/proc/self/fd/-2147483648")];

    if (fchmod(fd, mode & ALLPERMS) == 0)
        return 0;
    snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
    return chmod(name, mode & ALLPERMS) < 0 ? -errno : 0;
}

int cursor_open(struct cursor *cursor, bool writes)
{
    AUTO_CLOSE int root = open(settings.workspace_dir, OPEN_FOLDER);
    struct stat st;

    if (root < 0 || fstat(root, &st) < 0)
        return -errno;
    cursor->writes = writes;
    cursor->device = st.st_dev;
    cursor->levels[cursor->depth++] = (struct cursor_level){.fd = TAKE_FD(root)};
    return 0;
}

static void go_up(struct cursor *cursor)
{
    struct cursor_level *level = &cursor->levels[--cursor->depth];

    if (level->mode_to_restore)
        cursor_set_mode(level->fd, level->mode_to_restore);
    fd_close(&level->fd);
    buf_truncate(&cursor->path, cursor->depth ? level[-1].path_len : 0);
}

void cursor_close(struct cursor *cursor)
{
    while (cursor->depth)
        go_up(cursor);
    buf_free(&cursor->path);
}

static int go_down(struct cursor *cursor)
{
    int parent = cursor->levels[cursor->depth - 1].fd;
    AUTO_CLOSE int fd = openat(parent, cursor->name, OPEN_FOLDER | O_NOFOLLOW);
    struct file_entry folder = {0};

    if (fd < 0 && errno == ENOENT && cursor->writes && mkdirat(parent, cursor->name, 0777) == 0)
        fd = openat(parent, cursor->name, OPEN_FOLDER | O_NOFOLLOW);
    int r = fd < 0 ? error_code(errno) : cursor_describe(cursor, fd, "", &folder, NULL);
    if (r < 0 || folder.unsaved)
        return r ?: -EXDEV;

    mode_t mode = (mode_t)folder.mode;
    bool opened_up = cursor->writes && (mode & S_IRWXU) != S_IRWXU && geteuid() != 0 &&
                     cursor_set_mode(fd, mode | S_IRWXU) == 0;
    checkpoint_path_append(&cursor->path, slice_of(cursor->name));
    cursor->levels[cursor->depth++] =
        (struct cursor_level){TAKE_FD(fd), cursor->path.len, opened_up ? mode : 0};
    return 0;
}

int cursor_enter(struct cursor *cursor, struct slice path)
{
    struct slice name;

    if (!cursor->depth || !checkpoint_path_is_valid(path))
        return cursor->depth ? -EINVAL : -ENOENT;
    while (path.len == cursor->path.len ||
           !checkpoint_path_is_within(path, buf_slice(&cursor->path)))
        go_up(cursor);

    struct slice rest = slice_skip(path, cursor->path.len + (cursor->depth > 1));
    while (slice_split(&rest, '\0', &name)) {
        slice_copy(name, cursor->name, sizeof(cursor->name));
        int r = rest.len ? go_down(cursor) : 0;
        if (r < 0)
            return r;
    }
    return cursor->levels[cursor->depth - 1].fd;
}
