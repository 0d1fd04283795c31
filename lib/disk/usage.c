#include "lib/disk/usage.h"

#include "lib/base/tree.h"
#include "lib/disk/processes.h"
#include "lib/disk/space.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define DEPTH_MAX 900
#define DELETED_KNOWN_MAX 1024 /* further ones count once for each descriptor */
#define BLOCK_BYTES 512

/* So that no server behind a mount is asked. */
#define WITHOUT_WAITING (AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT)
#define FACTS (STATX_TYPE | STATX_MODE | STATX_UID | STATX_NLINK | STATX_INO | STATX_BLOCKS)

static int64_t size_of(const struct statx *st)
{
    return MAX((int64_t)st->stx_blocks * BLOCK_BYTES, SPACE_OF_INODE);
}

/* What is gone or has been replaced holds nothing, and what is closed to us is to them too. */
static int excuse(int error)
{
    bool is_harmless = error == ENOENT || error == ENOTDIR || error == ELOOP || error == EACCES ||
                       error == EPERM || error == ESTALE;

    return is_harmless ? 0 : -error;
}

static int add_entry(int at, const char *name, int depth, int64_t *total);

static int add_contents(int at, const char *name, int depth, int64_t *total)
{
    if (depth > DEPTH_MAX)
        return -ENAMETOOLONG;

    AUTO(closedir) DIR *folder = tree_open(at, name);
    int r = folder ? 0 : excuse(errno);
    for (const char *entry; r == 0 && folder && (entry = tree_next_name(folder));)
        r = add_entry(dirfd(folder), entry, depth + 1, total);
    return r;
}

/* With no capabilities, a folder that its owner has closed must be opened for the moment. */
static int add_folder(int at, const char *name, const struct statx *st, int depth, int64_t *total)
{
    const mode_t needed = S_IRUSR | S_IXUSR, mode = st->stx_mode & ALLPERMS;
    bool opened = (mode & needed) != needed && st->stx_uid == geteuid() && geteuid() != 0 &&
                  fchmodat(at, name, mode | needed, 0) == 0;

    int r = add_contents(at, name, depth, total);
    return opened && fchmodat(at, name, mode, 0) < 0 ? r ?: excuse(errno) : r;
}

/* Each of a file's names counts for its share, so none has to be remembered. */
static int add_entry(int at, const char *name, int depth, int64_t *total)
{
    struct statx st;

    if (statx(at, name, AT_SYMLINK_NOFOLLOW | WITHOUT_WAITING, FACTS, &st) < 0)
        return excuse(errno);
    if (depth > 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return 0;
    *total += size_of(&st) / (S_ISDIR(st.stx_mode) ? 1 : MAX(st.stx_nlink, 1U));
    return S_ISDIR(st.stx_mode) ? add_folder(at, name, &st, depth, total) : 0;
}

/* By way of /proc, since "." cannot be looked up in a folder that is closed. */
static int add_top(int fd, int64_t *total)
{
    char path[sizeof("/proc/self/fd/2147483647/")];
    struct statx st;

    snprintf(path, sizeof(path), "/proc/self/fd/%d/", fd);
    if (statx(fd, "", AT_EMPTY_PATH, FACTS, &st) < 0)
        return -errno;
    return add_folder(AT_FDCWD, path, &st, 0, total);
}

struct deleted {
    struct identity {
        uint64_t inode;
        uint32_t major, minor;
    } * known;
    size_t count;
};

static bool is_new(struct deleted *deleted, const struct statx *st)
{
    struct identity identity = {st->stx_ino, st->stx_dev_major, st->stx_dev_minor};

    for (size_t i = 0; i < deleted->count; i++)
        if (memcmp(&deleted->known[i], &identity, sizeof(identity)) == 0)
            return false;
    if (deleted->count < DELETED_KNOWN_MAX)
        deleted->known[deleted->count++] = identity;
    return true;
}

static bool is_in_memory(int at, const char *name)
{
    AUTO_CLOSE int file = openat(at, name, O_PATH | O_CLOEXEC);
    struct statfs fs;

    return file >= 0 && fstatfs(file, &fs) == 0 &&
           (fs.f_type == TMPFS_MAGIC || fs.f_type == HUGETLBFS_MAGIC);
}

static void add_deleted_of(pid_t pid, struct deleted *deleted, int64_t *total)
{
    char path[sizeof("/proc/2147483647/fd")];
    struct statx st;

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    AUTO(closedir) DIR *fds = opendir(path);
    for (const char *fd; fds && (fd = tree_next_name(fds));)
        if (statx(dirfd(fds), fd, WITHOUT_WAITING, FACTS, &st) == 0 && S_ISREG(st.stx_mode) &&
            st.stx_nlink == 0 && is_new(deleted, &st) && !is_in_memory(dirfd(fds), fd))
            *total += size_of(&st);
}

static int add_deleted(int64_t *total)
{
    AUTO_FREE struct identity *known = malloc(DELETED_KNOWN_MAX * sizeof(*known));
    AUTO(closedir) DIR *proc = opendir("/proc");
    struct deleted deleted = {.known = known};

    if (!known || !proc)
        return -ENOMEM;
    FOR_EACH_PID(pid, proc)
        add_deleted_of(pid, &deleted, total);
    return 0;
}

int64_t usage_measure(const struct usage_folders *folders)
{
    int64_t total = 0;

    /* In this order, a file that is deleted meanwhile is not counted twice. */
    int r = add_deleted(&total);
    for (size_t i = 0; r == 0 && i < folders->count; i++)
        r = add_top(folders->fds[i], &total);
    return r ?: total;
}
