#include "agent/files/snapshot.h"

#include "agent/settings.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#include <fcntl.h>
#include <strings.h>

static int check_type(const struct path *path, mode_t mode, struct error *err)
{
    if (S_ISDIR(mode))
        return error_set(err, EISDIR, "%s is a directory; file_list shows what is in it",
                         path->shown);
    if (!S_ISREG(mode))
        return error_set(err, EINVAL, "%s is a %s, not a regular file; use workspace_exec for it",
                         path->shown, path_type_name(mode));
    return 0;
}

int snapshot_fail_too_large(const struct path *path, struct error *err)
{
    char limit[UNITS_TEXT_SIZE];

    return error_set(err, EFBIG,
                     "%s is larger than MAX_FILE_BYTES (%s); use workspace_exec or file_export",
                     path->shown, units_format_size(settings.max_file_bytes, limit));
}

/* It may have become a FIFO since it was looked at. */
static int open_regular(const struct path *path, struct stat *st, struct error *err)
{
    AUTO_CLOSE int fd = open(path->real, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || fstat(fd, st) < 0)
        return error_errno(err, "cannot read %s", path->shown);
    return check_type(path, st->st_mode, err) ?: TAKE_FD(fd);
}

static int read_bytes(const struct path *path, struct snapshot *snapshot, struct error *err)
{
    AUTO_CLOSE int fd = open_regular(path, &snapshot->st, err);
    if (fd < 0)
        return fd;
    if (snapshot->st.st_size > settings.max_file_bytes)
        return snapshot_fail_too_large(path, err);

    /* The size is only a hint: files in /proc claim to be empty. */
    buf_reserve(&snapshot->bytes, (size_t)snapshot->st.st_size);
    int r = fd_read_all(fd, &snapshot->bytes);
    if (r == -ENOBUFS)
        return snapshot_fail_too_large(path, err);
    return r < 0 ? error_sys(err, r, "cannot read %s", path->shown) : 0;
}

static int read_link(const struct path *path, struct snapshot *snapshot, struct error *err)
{
    char target[PATH_MAX];
    ssize_t len = readlink(path->real, target, sizeof(target));

    if (len < 0)
        return error_errno(err, "cannot read the link %s", path->shown);
    buf_append(&snapshot->bytes, SLICE(target, (size_t)len));
    return buf_check(&snapshot->bytes, path->shown, err);
}

int snapshot_take(const struct path *path, unsigned flags, struct snapshot *snapshot,
                  struct error *err)
{
    *snapshot = (struct snapshot){.bytes = BUF_LIMITED((size_t)settings.max_file_bytes)};

    if ((flags & SNAPSHOT_NO_FOLLOW ? lstat : stat)(path->real, &snapshot->st) < 0) {
        if ((errno == ENOENT || errno == ENOTDIR) && (flags & SNAPSHOT_MAY_BE_ABSENT))
            return 0;
        return errno == ENOENT ? path_fail_missing(path, err)
                               : error_errno(err, "cannot reach %s", path->shown);
    }
    snapshot->exists = true;
    snapshot->has_bytes = !(flags & SNAPSHOT_NO_BYTES);
    if (S_ISLNK(snapshot->st.st_mode))
        return read_link(path, snapshot, err);

    int r = check_type(path, snapshot->st.st_mode, err);
    return r < 0 || !snapshot->has_bytes ? r : read_bytes(path, snapshot, err);
}

int snapshot_open(const struct path *path, struct stat *st, struct error *err)
{
    AUTO_SNAPSHOT struct snapshot look = {0};

    return snapshot_take(path, SNAPSHOT_NO_BYTES, &look, err) ?: open_regular(path, st, err);
}

void snapshot_release(struct snapshot *snapshot)
{
    buf_free(&snapshot->bytes);
}

int snapshot_expect(const struct snapshot *snapshot, const struct path *path, const char *sha256,
                    struct error *err)
{
    char actual[SHA256_HEX_SIZE];

    if (!sha256)
        return 0;
    if (!snapshot->exists)
        return error_set(err, ESTALE, "%s does not exist; leave out expected_sha256 to create it",
                         path->shown);
    digest_sha256_hex(buf_slice(&snapshot->bytes), actual);
    if (strcasecmp(actual, sha256) != 0)
        return error_set(err, ESTALE,
                         "%s has changed: its sha256 is %s, not expected_sha256; read it again",
                         path->shown, actual);
    return 0;
}
