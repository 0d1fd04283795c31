#include "lib/base/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define OPEN_FILE (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define COMPARE_SIZE (64 * KIB)

int tree_rename_if_free(int from_folder, const char *from, int to_folder, const char *to)
{
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return -errno;

    /* Network file systems lack that flag. A hard link replaces nothing either. */
    if (linkat(from_folder, from, to_folder, to, 0) == 0)
        return unlinkat(from_folder, from, 0) < 0 ? -errno : 0;
    if (errno == EEXIST || faccessat(to_folder, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return renameat(from_folder, from, to_folder, to) < 0 ? -errno : 0;
}

DIR *tree_open(int at, const char *path)
{
    AUTO_CLOSE int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (dir)
        fd = -1;
    return dir;
}

const char *tree_next_name(DIR *dir)
{
    for (const struct dirent *entry; (errno = 0, entry = readdir(dir));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            return entry->d_name;
    return NULL;
}

int tree_remove(int at, const char *path)
{
    if (unlinkat(at, path, 0) == 0 || errno == ENOENT)
        return 0;

    AUTO(closedir) DIR *dir = errno == EISDIR ? tree_open(at, path) : NULL;
    if (!dir)
        return -errno;
    int fd = dirfd(dir), r = 0;
    for (const char *name; r == 0 && (name = tree_next_name(dir));)
        r = tree_remove(fd, name);
    return r == 0 && unlinkat(at, path, AT_REMOVEDIR) < 0 ? -errno : r;
}

static bool same_bytes(struct tree a, struct tree b)
{
    AUTO_CLOSE int first = openat(a.at, a.path, OPEN_FILE),
                   second = openat(b.at, b.path, OPEN_FILE);
    AUTO_FREE char *left = xmalloc(COMPARE_SIZE), *right = xmalloc(COMPARE_SIZE);

    for (;;) {
        ssize_t n = read(first, left, COMPARE_SIZE);

        if (n < 0 || read(second, right, COMPARE_SIZE) != n || memcmp(left, right, (size_t)n) != 0)
            return false;
        if (n == 0)
            return true;
    }
}

static bool same_target(struct tree a, struct tree b)
{
    AUTO_FREE char *left = xmalloc(PATH_MAX), *right = xmalloc(PATH_MAX);
    ssize_t len = readlinkat(a.at, a.path, left, PATH_MAX);

    return len >= 0 && readlinkat(b.at, b.path, right, PATH_MAX) == len &&
           memcmp(left, right, (size_t)len) == 0;
}

static enum tree_likeness compare(struct tree part, struct tree whole, mode_t compared_bits);

static enum tree_likeness compare_folders(struct tree part, struct tree whole)
{
    AUTO(closedir) DIR *few = tree_open(part.at, part.path), *all = tree_open(whole.at, whole.path);
    enum tree_likeness likeness = TREE_SAME;
    int64_t extra = 0;

    if (!few || !all)
        return TREE_DIFFERENT;
    int few_fd = dirfd(few), all_fd = dirfd(all);
    for (const char *name; (name = tree_next_name(few)); extra--) {
        enum tree_likeness each =
            compare((struct tree){few_fd, name}, (struct tree){all_fd, name}, S_IFMT | S_IXUSR);

        if (each == TREE_DIFFERENT)
            return each;
        likeness = MIN(likeness, each);
    }
    while (!errno && tree_next_name(all))
        extra++;
    return errno ? TREE_DIFFERENT : extra ? TREE_PART : likeness;
}

static enum tree_likeness compare(struct tree part, struct tree whole, mode_t compared_bits)
{
    struct stat a, b;

    if (fstatat(part.at, part.path, &a, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(whole.at, whole.path, &b, AT_SYMLINK_NOFOLLOW) < 0 ||
        (a.st_mode ^ b.st_mode) & compared_bits)
        return TREE_DIFFERENT;
    if (S_ISDIR(a.st_mode))
        return compare_folders(part, whole);
    return a.st_size == b.st_size && (S_ISREG(a.st_mode) ? same_bytes : same_target)(part, whole)
               ? TREE_SAME
               : TREE_DIFFERENT;
}

enum tree_likeness tree_compare(struct tree part, struct tree whole)
{
    return compare(part, whole, S_IFMT);
}

int tree_move_missing(struct tree from, struct tree to)
{
    int r = tree_rename_if_free(from.at, from.path, to.at, to.path);
    if (r != -EEXIST)
        return r;

    AUTO(closedir) DIR *source = tree_open(from.at, from.path);
    AUTO(closedir) DIR *target = source ? tree_open(to.at, to.path) : NULL;
    if (!target)
        return errno == ENOTDIR || errno == ELOOP ? 0 : -errno;
    int source_fd = dirfd(source), target_fd = dirfd(target);
    for (const char *name; (name = tree_next_name(source));)
        if ((r = tree_move_missing((struct tree){source_fd, name}, (struct tree){target_fd, name})))
            return r;
    return -errno;
}
