/*
 * A note is a symbolic link with the temporary's name. It points to the temporary's folder, with a
 * slash at the end, or to the file that was moved aside. Its maker locks one byte of the notes'
 * folder, at the offset that the name's digits spell, and the kernel drops that lock at its death.
 */
#include "lib/base/temporary.h"

#include "lib/base/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define PREFIX ".berth-"
#define DIGITS (TEMPORARY_NAME_SIZE - sizeof(PREFIX))

/* Where no note can be made, as on a full disk, the work goes on without one. */
static int notes = -1;

static struct flock lock_for(const char *name, short type)
{
    return (struct flock){
        .l_type = type, .l_start = strtoll(name + strlen(PREFIX), NULL, 16), .l_len = 1};
}

static void set_lock(const char *name, short type)
{
    struct flock lock = lock_for(name, type);

    fcntl(notes, F_OFD_SETLK, &lock);
}

static bool is_abandoned(const char *name)
{
    const char *digits = skip_prefix(name, PREFIX);

    if (!digits || strspn(digits, "0123456789abcdef") != DIGITS || digits[DIGITS])
        return false;
    struct flock lock = lock_for(name, F_WRLCK);
    return fcntl(notes, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

static void tidy(const char *name)
{
    char target[PATH_MAX] = "";

    if (readlinkat(notes, name, target, sizeof(target) - 1) < 0 || *target != '/')
        return;
    const char *base = strrchr(target, '/') + 1;
    AUTO_FREE char *path = xasprintf("%.*s%s", (int)(base - target), target, name);
    int r =
        *base ? tree_rename_if_free(AT_FDCWD, path, AT_FDCWD, target) : tree_remove(AT_FDCWD, path);
    if (r == 0 || r == -ENOENT || r == -EEXIST)
        unlinkat(notes, name, 0);
}

void temporary_start(const char *folder)
{
    fs_mkdirs(folder, 0700, IGNORE_ERROR);
    fd_close(&notes);
    notes = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    AUTO(closedir) DIR *dir = opendir(folder);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (is_abandoned(entry->d_name))
            tidy(entry->d_name);
}

int temporary_open_unnamed(int at, const char *folder, mode_t mode)
{
    int fd = openat(at, folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);

    return fd >= 0 ? fd : errno == EISDIR || errno == EINVAL ? -EOPNOTSUPP : -errno;
}

int temporary_link(int fd, int at, const char *path)
{
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", fd);

    return linkat(AT_FDCWD, self, at, path, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

void temporary_begin_aside(struct temporary *temporary, const char *path)
{
    memcpy(temporary->name, PREFIX, strlen(PREFIX));
    random_hex(temporary->name + strlen(PREFIX), DIGITS + 1);
    set_lock(temporary->name, F_RDLCK);
    UNUSED int noted = symlinkat(path, notes, temporary->name);
}

void temporary_begin(struct temporary *temporary, const char *folder)
{
    AUTO_FREE char *target = xasprintf("%s/", folder);

    temporary_begin_aside(temporary, target);
}

void temporary_end(struct temporary *temporary)
{
    if (!*temporary->name)
        return;
    unlinkat(notes, temporary->name, 0);
    set_lock(temporary->name, F_UNLCK);
    *temporary->name = '\0';
}
