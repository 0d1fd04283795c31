#include "agent/files/change.h"

#include "agent/system/disk.h"
#include "lib/base/fs.h"
#include "lib/base/temporary.h"
#include "lib/base/tree.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define LINKS_MAX 40

enum progress {
    UNTOUCHED,
    STAGED,      /* the new file waits at `temporary` */
    IN_PLACE,    /* it will have to be overwritten */
    SET_ASIDE,   /* the old file waits at `temporary` */
    RENAMED,     /* the new file is in place */
    OVERWRITTEN, /* wholly or in part */
};

struct step {
    const struct change *change;
    enum progress progress;
    char *target;    /* the path with its last links followed */
    char *temporary; /* the path of `name` */
    struct temporary name;
    struct buf backup; /* of a file to be overwritten whose snapshot has no bytes */
    bool has_backup;
    size_t made_from; /* if not 0, the target's folders that end here or later are new */
};

static int folder_length(const char *path)
{
    return (int)(strrchr(path, '/') - path);
}

/* Unlike realpath, this also follows a link to a file that is yet to be made. */
static int follow_links(char **path)
{
    char link[PATH_MAX];

    for (int hops = 0; hops < LINKS_MAX; hops++) {
        ssize_t len = readlink(*path, link, sizeof(link) - 1);
        if (len <= 0)
            return 0;
        link[len] = '\0';

        AUTO_FREE char *old = *path;
        *path = *link == '/' ? xstrdup(link) : xasprintf("%.*s/%s", folder_length(old), old, link);
    }
    return -ELOOP;
}

static int make_folders(struct step *step)
{
    AUTO_FREE char *prefix = xstrdup(step->target);

    for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(prefix, 0777) == 0)
            step->made_from = step->made_from ?: (size_t)(slash - prefix);
        else if (errno != EEXIST)
            return -errno;
    }
    return 0;
}

static void unmake_folders(const struct step *step)
{
    AUTO_FREE char *prefix = xstrdup(step->target);

    for (char *slash; step->made_from && (slash = strrchr(prefix + step->made_from, '/'));) {
        *slash = '\0';
        rmdir(prefix);
    }
}

/* Access control lists and capabilities are among these. */
static int copy_attributes(const char *from, int to)
{
    AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX), *value = xmalloc(XATTR_SIZE_MAX);
    ssize_t len = listxattr(from, names, XATTR_LIST_MAX);

    for (const char *name = names; name - names < len; name += strlen(name) + 1) {
        ssize_t size = getxattr(from, name, value, XATTR_SIZE_MAX);

        if (size >= 0 && fsetxattr(to, name, value, (size_t)size, 0) < 0 && errno != ENOTSUP)
            return -errno;
    }
    return 0;
}

static bool is_file(const struct version *version)
{
    return version->exists && !version->is_link;
}

static bool replaces_file(const struct change *change)
{
    return is_file(change->after) && change->before->exists && S_ISREG(change->before->st.st_mode);
}

static int fill_copy(const struct step *step, int fd, const struct stat *like)
{
    const struct change *change = step->change;
    bool replacing = replaces_file(change);

    /* The owner comes before the mode and attributes, since a change of owner clears some. */
    int r = fd_write_all(fd, buf_slice(&change->after->bytes));
    if (r == 0 && like && fchown(fd, like->st_uid, like->st_gid) < 0 && replacing)
        r = errno == EINVAL ? -EPERM : -errno;
    if (r == 0 && replacing)
        r = copy_attributes(step->target, fd);
    if (r == 0 && (like || change->after->set_mode) &&
        fchmod(fd, change->after->set_mode ? change->after->mode : like->st_mode & ALLPERMS) < 0)
        r = -errno;
    /* Without this, a crash soon after the rename could leave neither version. */
    if (r == 0 && (replacing || like) && fdatasync(fd) < 0)
        r = -errno;
    return r;
}

/* Where it can, it gets a name only once it is whole, so an agent that is killed leaves nothing. */
static int stage_copy(struct step *step)
{
    const struct change *change = step->change;
    const struct stat *like = replaces_file(change) ? &change->before->st : change->after->like;
    mode_t mode = like || change->after->set_mode ? 0600 : 0666;
    AUTO_FREE char *folder = xasprintf("%.*s/", folder_length(step->target), step->target);
    AUTO_CLOSE int fd = temporary_open_unnamed(AT_FDCWD, folder, mode);
    bool has_name = fd < 0;

    if (has_name && (fd = open(step->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) < 0)
        return -errno;
    int r = fill_copy(step, fd, like);
    if (r == 0 && !has_name)
        r = temporary_link(fd, AT_FDCWD, step->temporary);
    if (r == 0)
        step->progress = STAGED;
    else if (has_name)
        unlink(step->temporary);
    return r;
}

static int stage_link(struct step *step)
{
    AUTO_FREE char *link = slice_to_string(buf_slice(&step->change->after->bytes));

    if (!link || symlink(link, step->temporary) < 0)
        return link ? -errno : -EINVAL;
    step->progress = STAGED;
    return 0;
}

static int stage(struct step *step)
{
    const struct change *change = step->change;

    if (!change->after->exists)
        return 0;
    if (!replaces_file(change)) {
        int r = change->before->exists ? 0 : make_folders(step);
        return r ?: change->after->is_link ? stage_link(step) : stage_copy(step);
    }
    /* A rename would get past a read-only file, which its owner did not intend. */
    if (faccessat(AT_FDCWD, step->target, W_OK, AT_EACCESS) < 0)
        return -errno;

    int r = change->before->st.st_nlink > 1 ? -EMLINK : stage_copy(step);
    if (r != -EMLINK && r != -EPERM && r != -EACCES && r != -EROFS && r != -ENOENT)
        return r;
    step->progress = IN_PLACE;
    return 0;
}

static int write_at(int fd, size_t offset, struct slice bytes)
{
    return lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : fd_write_all(fd, bytes);
}

static int overwrite(const char *path, struct slice bytes)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct statfs fs;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || fstatfs(fd, &fs) < 0)
        return -errno;
    if (fs.f_type == PROC_SUPER_MAGIC || fs.f_type == SYSFS_MAGIC)
        return fd_write_all(fd, bytes);

    /* What extends the file goes first, so that a full disk shows before an old byte is lost. */
    size_t old_len = (size_t)st.st_size;
    int r = write_at(fd, old_len, slice_skip(bytes, old_len));
    if (r < 0)
        return ftruncate(fd, st.st_size) < 0 ? -errno : r;
    r = write_at(fd, 0, slice_head(bytes, old_len));
    if (r == 0 && (ftruncate(fd, (off_t)bytes.len) < 0 || (fdatasync(fd) < 0 && errno != EINVAL)))
        r = -errno;

    /* Only the host's root can write to a file and leave these bits on it. */
    if (st.st_mode & (S_ISUID | S_ISGID))
        fchmod(fd, st.st_mode & ALLPERMS);
    return r;
}

static int set_aside(struct step *step)
{
    if (step->change->after->exists)
        return 0;
    if (rename(step->target, step->temporary) < 0)
        return -errno;
    step->progress = SET_ASIDE;
    return 0;
}

/* Commands are not held back while a tool works, so one may have written the file meanwhile. */
static int check_unchanged(struct step *step)
{
    const struct snapshot *before = step->change->before;
    struct stat now;

    if (step->progress == SET_ASIDE || !before->has_bytes)
        return 0;
    if (lstat(step->target, &now) < 0 || now.st_ino != before->st.st_ino ||
        now.st_size != before->st.st_size || now.st_mtim.tv_sec != before->st.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != before->st.st_mtim.tv_nsec)
        return -ESTALE;
    return 0;
}

static int write_in_place(struct step *step)
{
    if (step->progress != IN_PLACE)
        return 0;
    if (!step->change->before->has_bytes)
        step->has_backup = fs_read(step->target, &step->backup, IGNORE_ERROR) == 0;
    step->progress = OVERWRITTEN;

    int r = overwrite(step->target, buf_slice(&step->change->after->bytes));
    if (r == 0 && step->change->after->set_mode &&
        chmod(step->target, step->change->after->mode) < 0)
        r = -errno;
    return r;
}

static int rename_into_place(struct step *step)
{
    if (step->progress != STAGED)
        return 0;
    if (rename(step->temporary, step->target) == 0) {
        step->progress = RENAMED;
        return 0;
    }
    if (errno != EBUSY || !replaces_file(step->change))
        return -errno;

    /* It is a mount point, as /etc/hosts is in a container. */
    unlink(step->temporary);
    step->progress = IN_PLACE;
    return write_in_place(step);
}

static int restore(const struct step *step)
{
    const struct snapshot *before = step->change->before;

    if (!before->exists)
        return unlink(step->target) < 0 ? -errno : 0;
    if (S_ISLNK(before->st.st_mode)) {
        AUTO_FREE char *link = slice_to_string(buf_slice(&before->bytes));

        return unlink(step->target) < 0 || symlink(link, step->target) < 0 ? -errno : 0;
    }
    if (step->change->after->set_mode)
        chmod(step->target, before->st.st_mode & ALLPERMS);
    if (!before->has_bytes && !step->has_backup)
        return -ENODATA;
    return overwrite(step->target, buf_slice(before->has_bytes ? &before->bytes : &step->backup));
}

/* Returns whether every file is as it was. What was set aside returns last, to a cleared place. */
static bool undo(const struct step *steps, size_t count)
{
    bool whole = true;

    for (const struct step *step = steps + count; step-- != steps;) {
        if (step->progress == STAGED)
            unlink(step->temporary);
        if ((step->progress == RENAMED || step->progress == OVERWRITTEN) && restore(step) < 0)
            whole = false;
        unmake_folders(step);
    }
    for (const struct step *step = steps; step != steps + count; step++)
        if (step->progress == SET_ASIDE && rename(step->temporary, step->target) < 0)
            whole = false;
    return whole;
}

static int locate(struct step *step)
{
    int r = is_file(step->change->after) && !S_ISLNK(step->change->before->st.st_mode)
                ? follow_links(&step->target)
                : 0;
    AUTO_FREE char *folder = xasprintf("%.*s", folder_length(step->target), step->target);

    if (!step->change->after->exists)
        temporary_begin_aside(&step->name, step->target);
    else
        temporary_begin(&step->name, folder);
    step->temporary = xasprintf("%s/%s", folder, step->name.name);
    return r;
}

static int fail(const struct step *step, int r, bool undone, struct error *err)
{
    const char *cause = r == -ESTALE ? "something else changed it meanwhile" : strerror(-r);
    AUTO_FREE char *no_room = disk_explain(r);

    return error_set(err, r, "cannot %s %s: %s; %s%s%s",
                     step->change->after->exists ? "write" : "delete", step->change->path->shown,
                     cause,
                     undone ? "nothing was changed" : "undoing the change failed too, so check it",
                     no_room ? ". " : "", no_room ?: "");
}

static int run_phases(struct step *steps, size_t count, struct error *err)
{
    /* Whatever is likely to fail comes before whatever is hard to undo. */
    static int (*const phases[])(struct step *) = {
        locate, set_aside, stage, check_unchanged, write_in_place, rename_into_place,
    };

    for (size_t phase = 0; phase < ARRAY_SIZE(phases); phase++) {
        for (size_t i = 0; i < count; i++) {
            int r = phases[phase](&steps[i]);

            if (r < 0)
                return fail(&steps[i], r, undo(steps, count), err);
        }
    }
    return 0;
}

int change_commit(const struct change *changes, size_t count, struct error *err)
{
    AUTO_FREE struct step *steps = xcalloc(count, sizeof(*steps));

    for (size_t i = 0; i < count; i++)
        steps[i] = (struct step){.change = &changes[i], .target = xstrdup(changes[i].path->real)};

    int r = run_phases(steps, count, err);
    for (size_t i = 0; i < count; i++) {
        if (r == 0 && steps[i].progress == SET_ASIDE)
            tree_remove(AT_FDCWD, steps[i].temporary);
        temporary_end(&steps[i].name);
        buf_free(&steps[i].backup);
        free(steps[i].target);
        free(steps[i].temporary);
    }
    return r;
}
