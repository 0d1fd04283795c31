#include "lib/archive/destination.h"

#include "lib/base/tree.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CREATE_FILE (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)
#define NUMBERED_MAX 10000
#define EXTENSION_MAX 16

static struct destination_folder *current(struct destination *landing)
{
    return &landing->folders[landing->depth - 1];
}

static void set_path(struct destination *landing, const char *name)
{
    buf_truncate(&landing->path, current(landing)->path_len);
    buf_printf(&landing->path, "/%s", name);
}

static void set_modified(int fd, time_t modified)
{
    if (modified > 0)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = modified}});
}

/* report.docx, report-2.docx and so on; a.tar.gz gives a-2.tar.gz. */
static int number_name(const char *name, int number, char numbered[NAME_MAX + 1])
{
    const char *dot = strrchr(name + 1, '.'), *tar = strstr(name + 1, ".tar.");
    const char *extension = tar ?: dot;

    if (!extension || strlen(extension) > EXTENSION_MAX)
        extension = strchr(name, '\0');
    int len = number == 1 ? snprintf(numbered, NAME_MAX + 1, "%s", name)
                          : snprintf(numbered, NAME_MAX + 1, "%.*s-%d%s", (int)(extension - name),
                                     name, number, extension);
    return len > NAME_MAX ? -ENAMETOOLONG : number > NUMBERED_MAX ? -EEXIST : 0;
}

int destination_open(struct destination *landing, const char *root)
{
    int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    buf_puts(&landing->path, root);
    while (slice_ends_with(buf_slice(&landing->path), "/"))
        buf_truncate(&landing->path, landing->path.len - 1);
    landing->folders[landing->depth++] =
        (struct destination_folder){fd, .path_len = landing->path.len};
    return 0;
}

static int compare_addresses(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

static const void *inode_key(const struct stat *st)
{
    return (const void *)(uintptr_t)st->st_ino; /* NOLINT(performance-no-int-to-ptr) */
}

/* Reports the file, or the files below the folder, that `path` names. */
static void report_tree(struct destination *landing, int at, const char *name)
{
    size_t path_len = landing->path.len;
    struct stat st;

    if (*landing->staged.name || fstatat(at, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (!S_ISDIR(st.st_mode)) {
        transfer_report_file(landing->report, buf_slice(&landing->path),
                             S_ISREG(st.st_mode) ? st.st_size : 0);
        return;
    }
    AUTO(closedir) DIR *dir = tree_open(at, name);
    for (const char *child; dir && (child = tree_next_name(dir));) {
        buf_printf(&landing->path, "/%s", child);
        report_tree(landing, dirfd(dir), child);
        buf_truncate(&landing->path, path_len);
    }
}

/* `name` is in the current folder. */
static int arrived(struct destination *landing, const char *name)
{
    set_path(landing, name);
    report_tree(landing, current(landing)->fd, name);
    return 0;
}

static int place_replacing(struct destination *landing, struct tree new, const char *name)
{
    return renameat(new.at, new.path, new.at, name) < 0 ? -errno : arrived(landing, name);
}

/* Fails with -EEXIST if something else has the name. */
static int place_if_free(struct destination *landing, struct tree new, const char *name)
{
    struct tree old = {new.at, name};

    int r = tree_rename_if_free(new.at, new.path, old.at, old.path);
    enum tree_likeness likeness = r == -EEXIST ? tree_compare(old, new) : TREE_DIFFERENT;
    if (likeness == TREE_SAME)
        r = 0;
    else if (likeness == TREE_PART && landing->on_conflict == TRANSFER_NUMBER_OR_ADD)
        r = tree_move_missing(new, old);
    return r ?: arrived(landing, name);
}

static int place_or_keep(struct destination *landing, struct tree new, const char *name)
{
    struct stat st;

    int r = place_if_free(landing, new, name);
    if (r != -EEXIST)
        return r;
    if (fstatat(new.at, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (S_ISDIR(st.st_mode))
        return -EISDIR;
    transfer_report_keep(landing->report, buf_slice(&landing->path));
    return tsearch(inode_key(&st), &landing->kept_inodes, compare_addresses) ? 0 : -ENOMEM;
}

static int place_numbered(struct destination *landing, struct tree new, const char *name)
{
    char actual[NAME_MAX + 1];
    int r;

    for (int number = 1; (r = number_name(name, number, actual)) == 0; number++)
        if ((r = place_if_free(landing, new, actual)) != -EEXIST)
            break;
    return r;
}

static void begin_temporary(struct destination *landing, struct temporary *temporary)
{
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", current(landing)->fd);
    AUTO_FREE char *folder = realpath(self, NULL);

    temporary_begin(temporary, folder ?: "");
}

static void discard(struct destination *landing, struct temporary *temporary)
{
    if (*temporary->name && tree_remove(current(landing)->fd, temporary->name) == 0)
        temporary_end(temporary);
    *temporary = (struct temporary){0};
}

/* Gives a temporary its name, unless making it failed with `r`. Either way it is then gone. */
static int publish(struct destination *landing, int r, struct temporary temporary, const char *name)
{
    struct tree new = {current(landing)->fd, temporary.name};

    set_path(landing, name);
    if (r == 0 && landing->on_conflict == TRANSFER_REPLACE)
        r = place_replacing(landing, new, name);
    else if (r == 0 && landing->on_conflict == TRANSFER_KEEP)
        r = place_or_keep(landing, new, name);
    else if (r == 0)
        r = place_numbered(landing, new, name);
    discard(landing, &temporary);
    return r;
}

/* `r` is 0 if the folder is complete. */
static int leave(struct destination *landing, int r)
{
    struct destination_folder *folder = &landing->folders[--landing->depth];
    AUTO_FREE char *name = folder->name;

    if (folder->made)
        set_modified(folder->fd, folder->modified);
    close(folder->fd);
    if (landing->depth > 1 || !*landing->staged.name)
        return r;
    r = publish(landing, r, TAKE_VALUE(landing->staged, (struct temporary){0}), name);
    landing->lost_folder = r < 0;
    return r;
}

static void free_nothing(UNUSED void *key)
{
}

void destination_close(struct destination *landing)
{
    while (landing->depth)
        leave(landing, -ECANCELED);
    buf_free(&landing->path);
    tdestroy(landing->kept_inodes, free_nothing);
}

static int descend(struct destination *landing, const char *name, mode_t mode, time_t modified)
{
    bool whole = landing->depth == 1 && landing->on_conflict >= TRANSFER_NUMBER;
    int parent = current(landing)->fd;

    if (whole)
        begin_temporary(landing, &landing->staged);
    const char *actual = whole ? landing->staged.name : name;
    bool made = mkdirat(parent, actual, mode) == 0;
    int fd = made || errno == EEXIST ? openat(parent, actual, OPEN_FOLDER) : -1;
    int r = fd < 0 ? -errno : 0;

    set_path(landing, name);
    if (r < 0 && whole)
        discard(landing, &landing->staged);
    if (r < 0)
        return r;
    landing->folders_made += made;
    landing->folders[landing->depth++] =
        (struct destination_folder){fd, xstrdup(name), landing->path.len, made, modified};
    return 0;
}

int destination_enter(struct destination *landing, char *const *names, size_t count, mode_t mode,
                      time_t modified)
{
    size_t shared = 0;
    int r = count <= DESTINATION_DEPTH_MAX ? 0 : -ENAMETOOLONG;

    while (shared < MIN(count, landing->depth - 1) &&
           streq(landing->folders[shared + 1].name, names[shared]))
        shared++;
    while (r == 0 && landing->depth > shared + 1)
        r = leave(landing, 0);
    for (size_t i = shared; r == 0 && i < count; i++)
        r = i + 1 < count ? descend(landing, names[i], ACCESSPERMS, 0)
                          : descend(landing, names[i], (mode & ACCESSPERMS) | S_IRWXU, modified);
    return r;
}

int destination_create(struct destination *landing, const char *name, mode_t mode,
                       struct destination_file *file)
{
    int folder = current(landing)->fd;

    mode = (mode & ACCESSPERMS) | S_IRUSR;
    set_path(landing, name);
    *file = (struct destination_file){landing, name, .fd = -1};

    /* This is quicker, and nobody sees into a folder that is staged. */
    file->has_name =
        *landing->staged.name && (file->fd = openat(folder, name, CREATE_FILE, mode)) >= 0;
    if (!file->has_name)
        file->fd = temporary_open_unnamed(folder, ".", mode);
    if (file->fd != -EOPNOTSUPP)
        return MIN(file->fd, 0);
    begin_temporary(landing, &file->temporary);
    file->fd = openat(folder, file->temporary.name, CREATE_FILE, mode);
    return file->fd < 0 ? -errno : 0;
}

int destination_finish(struct destination_file *file, time_t modified)
{
    struct destination *landing = file->landing;
    int folder = current(landing)->fd, r = 0;

    set_modified(file->fd, modified);
    if (file->has_name) {
        if (close(TAKE_FD(file->fd)) < 0)
            return -errno;
        file->has_name = false; /* so that releasing it leaves it there */
        return 0;
    }
    if (!*file->temporary.name) {
        r = temporary_link(file->fd, folder, file->name);
        if (r != -EEXIST)
            return r ?: arrived(landing, file->name);
        begin_temporary(landing, &file->temporary);
        r = temporary_link(file->fd, folder, file->temporary.name);
    }
    if (close(TAKE_FD(file->fd)) < 0)
        r = r ?: -errno;
    return publish(landing, r, TAKE_VALUE(file->temporary, (struct temporary){0}), file->name);
}

void destination_file_release(struct destination_file *file)
{
    fd_close(&file->fd);
    if (file->has_name)
        unlinkat(current(file->landing)->fd, file->name, 0);
    discard(file->landing, &file->temporary);
}

int destination_symlink(struct destination *landing, const char *name, const char *target)
{
    struct temporary temporary;

    begin_temporary(landing, &temporary);
    int r = symlinkat(target, current(landing)->fd, temporary.name) < 0 ? -errno : 0;
    return publish(landing, r, temporary, name);
}

int destination_hardlink(struct destination *landing, const char *name, char *const *source,
                         size_t count)
{
    AUTO_CLOSE int folder = fcntl(landing->folders[0].fd, F_DUPFD_CLOEXEC, 0);
    struct temporary temporary;
    struct stat st;

    for (; count > 1 && folder >= 0; count--) {
        AUTO_CLOSE int outer = folder;

        folder = openat(outer, *source++, OPEN_FOLDER);
    }
    if (folder < 0 || fstatat(folder, *source, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    /* At another depth, a symbolic link that led inwards could lead out. */
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    if (tfind(inode_key(&st), &landing->kept_inodes, compare_addresses))
        return -ESTALE;
    begin_temporary(landing, &temporary);
    int r = linkat(folder, *source, current(landing)->fd, temporary.name, 0) < 0 ? -errno : 0;
    return publish(landing, r, temporary, name);
}
