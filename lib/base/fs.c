#include "lib/base/fs.h"

#include "lib/base/temporary.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define READ_CHUNK_MIN (4 * KIB)

int fd_read_all(int fd, struct buf *out)
{
    for (;;) {
        /* A full buffer still needs one read, to tell the end of the file from an excess. */
        char excess;
        size_t want = MIN(buf_room(out), MAX(out->len, READ_CHUNK_MIN));
        char *space = want ? buf_reserve(out, want) : &excess;
        if (!space)
            return -ENOBUFS;

        ssize_t n = TEMP_FAILURE_RETRY(read(fd, space, MAX(want, 1)));
        if (n <= 0)
            return n < 0 ? -errno : 0;
        if (!want)
            return buf_putc(out, excess);
        buf_commit(out, (size_t)n);
    }
}

int fd_write_all(int fd, struct slice bytes)
{
    while (bytes.len) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.len));

        if (n < 0)
            return -errno;
        bytes = slice_skip(bytes, (size_t)n);
    }
    return 0;
}

int fd_holding(struct slice bytes)
{
    AUTO_CLOSE int fd = memfd_create("berth", MFD_CLOEXEC);

    if (fd < 0 || fd_write_all(fd, bytes) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int fs_read(const char *path, struct buf *out, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);

    int r = fd_read_all(fd, out);
    if (r < 0 && !out->overflowed)
        return error_sys(err, r, "cannot read %s", path);
    return buf_check(out, path, err);
}

int fs_read_optional(const char *path, struct buf *out, struct error *err)
{
    struct stat st;

    if (stat(path, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : error_errno(err, "cannot read %s", path);
    if (!S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    return fs_read(path, out, err);
}

char *fs_own_folder(void)
{
    char *path = realpath("/proc/self/exe", NULL);

    if (path)
        *strrchr(path, '/') = '\0';
    return path;
}

static int sync_one(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int fs_sync(const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);

    int r = sync_one(path) ?: sync_one(dirname(copy));
    return r < 0 && r != -EINVAL ? error_sys(err, r, "cannot write %s to the disk", path) : 0;
}

static int write_and_rename(const char *draft, const char *path, struct slice bytes, mode_t mode)
{
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, bytes);
    if (r == 0 && (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(draft, path) < 0))
        r = -errno;
    if (r < 0)
        unlink(draft);
    return r;
}

int fs_replace(const char *path, struct slice bytes, mode_t mode, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    CLEANUP(temporary_end) struct temporary temporary = {0};

    temporary_begin(&temporary, folder);
    AUTO_FREE char *draft = xasprintf("%s/%s", folder, temporary.name);
    int r = write_and_rename(draft, path, bytes, mode) ?: sync_one(folder);
    return r < 0 ? error_sys(err, r, "cannot write %s", path) : 0;
}

int fs_poke(const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    int r = fd < 0 ? -errno : fd_write_all(fd, slice_of(text));

    return r < 0 ? error_sys(err, r, "cannot write \"%s\" to %s", text, path) : 0;
}

int fs_mkdirs(const char *path, mode_t mode, struct error *err)
{
    char prefix[PATH_MAX];
    struct stat st;

    if (!slice_copy(slice_of(path), prefix, sizeof(prefix)))
        return error_sys(err, ENAMETOOLONG, "cannot make the folder %s", path);
    for (size_t i = 1, len = strlen(path); i <= len; i++) {
        if (path[i] != '/' && path[i] != '\0')
            continue;
        prefix[i] = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make the folder %s", prefix);
        prefix[i] = path[i];
    }
    if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return error_sys(err, ENOTDIR, "cannot make the folder %s", path);
    return 0;
}
