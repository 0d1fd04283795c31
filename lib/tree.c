#include "lib/tree.h"

#include <fcntl.h>
#include <stdio.h>

int tree_rename_if_free(int from_folder, const char *from, int to_folder, const char *to)
{
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return -errno;

    /* Network file systems lack that flag. */
    if (faccessat(to_folder, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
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
    int r = dir ? 0 : error_code(errno);
    for (const char *name; r == 0 && (name = tree_next_name(dir));)
        r = tree_remove(dirfd(dir), name);
    return r == 0 && unlinkat(at, path, AT_REMOVEDIR) < 0 ? -errno : r;
}
