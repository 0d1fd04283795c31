#include "lib/archive/destination.h"

#include "lib/base/tree.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CREATE_FILE (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)
#define NUMBERED_MAX 10000
#define EXTENSION_MAX 16

static struct destination_folder *current(struct destination *destination)
{
    return &destination->folders[destination->depth - 1];
}

static void set_path(struct destination *destination, const char *name)
{
    buf_truncate(&destination->path, current(destination)->path_len);
    buf_printf(&destination->path, "/%s", name);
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

int destination_open(struct destination *destination, const char *root)
{
    int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    buf_puts(&destination->path, root);
    while (slice_ends_with(buf_slice(&destination->path), "/"))
        buf_truncate(&destination->path, destination->path.len - 1);
    destination->folders[destination->depth++] =
        (struct destination_folder){fd, .path_len = destination->path.len};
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

/* Then a folder's name is known only at its end, and so are the paths of its files. */
static bool numbers_names(const struct destination *destination)
{
    return destination->on_conflict >= TRANSFER_NUMBER;
}

/* Reports the file, or the files below the folder, that `path` names. */
static void report_tree(struct destination *destination, int at, const char *name)
{
    size_t path_len = destination->path.len;
    struct stat st;

    if (fstatat(at, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (!S_ISDIR(st.st_mode)) {
        transfer_report_file(destination->report, buf_slice(&destination->path),
                             S_ISREG(st.st_mode) ? st.st_size : 0);
        return;
    }
    AUTO(closedir) DIR *dir = numbers_names(destination) ? tree_open(at, name) : NULL;
    for (const char *child; dir && (child = tree_next_name(dir));) {
        buf_printf(&destination->path, "/%s", child);
        report_tree(destination, dirfd(dir), child);
        buf_truncate(&destination->path, path_len);
    }
}

/* `name` is in the current folder. */
static int arrived(struct destination *destination, const char *name)
{
    set_path(destination, name);
    if (!*destination->staged.name || !numbers_names(destination))
        report_tree(destination, current(destination)->fd, name);
    return 0;
}

/* Another copy may have made the same folder meanwhile. It counts as the later of the two. */
static int place_replacing(struct destination *destination, struct tree new, const char *name)
{
    int r = renameat(new.at, new.path, new.at, name) < 0 ? -errno : 0;

    if (r == -ENOTEMPTY || r == -EEXIST)
        r = tree_move_missing(new, (struct tree){new.at, name});
    return r ?: arrived(destination, name);
}

/* Fails with -EEXIST if something else has the name. */
static int place_if_free(struct destination *destination, struct tree new, const char *name)
{
    struct tree old = {new.at, name};

    int r = tree_rename_if_free(new.at, new.path, old.at, old.path);
    enum tree_likeness likeness = r == -EEXIST ? tree_compare(old, new) : TREE_DIFFERENT;
    if (likeness == TREE_SAME)
        r = 0;
    else if (likeness == TREE_PART && destination->on_conflict == TRANSFER_NUMBER_OR_ADD)
        r = tree_move_missing(new, old);
    return r ?: arrived(destination, name);
}

static int place_or_keep(struct destination *destination, struct tree new, const char *name)
{
    struct stat st;

    int r = place_if_free(destination, new, name);
    if (r != -EEXIST)
        return r;
    if (fstatat(new.at, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (S_ISDIR(st.st_mode))
        return -EISDIR;
    transfer_report_keep(destination->report, buf_slice(&destination->path));
    return tsearch(inode_key(&st), &destination->kept_inodes, compare_addresses) ? 0 : -ENOMEM;
}

static int place_numbered(struct destination *destination, struct tree new, const char *name)
{
    char actual[NAME_MAX + 1];
    int r;

    for (int number = 1; (r = number_name(name, number, actual)) == 0; number++)
        if ((r = place_if_free(destination, new, actual)) != -EEXIST)
            break;
    return r;
}

static void begin_temporary(struct destination *destination, struct temporary *temporary)
{
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", current(destination)->fd);
    AUTO_FREE char *folder = realpath(self, NULL);

    temporary_begin(temporary, folder ?: "");
}

static void discard(struct destination *destination, struct temporary *temporary)
{
    if (*temporary->name && tree_remove(current(destination)->fd, temporary->name) == 0)
        temporary_end(temporary);
    *temporary = (struct temporary){0};
}

/* Gives a temporary its name, unless making it failed with `r`. Either way it is then gone. */
static int publish(struct destination *destination, int r, struct temporary temporary,
                   const char *name)
{
    struct tree new = {current(destination)->fd, temporary.name};

    set_path(destination, name);
    if (r == 0 && destination->on_conflict == TRANSFER_REPLACE)
        r = place_replacing(destination, new, name);
    else if (r == 0 && destination->on_conflict == TRANSFER_KEEP)
        r = place_or_keep(destination, new, name);
    else if (r == 0)
        r = place_numbered(destination, new, name);
    discard(destination, &temporary);
    return r;
}

/* `r` is 0 if a staged folder is to be kept. */
static int leave(struct destination *destination, int r)
{
    struct destination_folder *folder = &destination->folders[--destination->depth];
    AUTO_FREE char *name = folder->name;

    if (folder->made)
        set_modified(folder->fd, folder->modified);
    close(folder->fd);
    if (destination->depth > 1 || !*destination->staged.name)
        return r;
    r = publish(destination, r, TAKE_VALUE(destination->staged, (struct temporary){0}), name);
    destination->lost_folder = r < 0;
    return r;
}

static void free_nothing(UNUSED void *key)
{
}

void destination_close(struct destination *destination)
{
    while (destination->depth)
        leave(destination, numbers_names(destination) ? -ECANCELED : 0);
    buf_free(&destination->path);
    tdestroy(destination->kept_inodes, free_nothing);
}

/* A new folder is staged for speed: in there, files need no staging of their own. */
static bool is_to_be_staged(struct destination *destination, const char *name)
{
    if (destination->depth > 1 || destination->on_conflict == TRANSFER_KEEP)
        return false;
    return numbers_names(destination) ||
           (faccessat(current(destination)->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
            errno == ENOENT);
}

static int descend(struct destination *destination, const char *name, mode_t mode, time_t modified)
{
    bool staged = is_to_be_staged(destination, name);
    int parent = current(destination)->fd;

    if (staged)
        begin_temporary(destination, &destination->staged);
    const char *actual = staged ? destination->staged.name : name;
    bool made = mkdirat(parent, actual, mode) == 0;
    int fd = made || errno == EEXIST ? openat(parent, actual, OPEN_FOLDER) : -1;
    int r = fd < 0 ? -errno : 0;

    set_path(destination, name);
    if (r < 0 && staged)
        discard(destination, &destination->staged);
    if (r < 0)
        return r;
    destination->folders_made += made;
    destination->folders[destination->depth++] =
        (struct destination_folder){fd, xstrdup(name), destination->path.len, made, modified};
    return 0;
}

int destination_enter(struct destination *destination, char *const *names, size_t count,
                      mode_t mode, time_t modified)
{
    size_t shared = 0;
    int r = count <= DESTINATION_DEPTH_MAX ? 0 : -ENAMETOOLONG;

    while (shared < MIN(count, destination->depth - 1) &&
           streq(destination->folders[shared + 1].name, names[shared]))
        shared++;
    while (r == 0 && destination->depth > shared + 1)
        r = leave(destination, 0);
    for (size_t i = shared; r == 0 && i < count; i++)
        r = i + 1 < count
                ? descend(destination, names[i], ACCESSPERMS, 0)
                : descend(destination, names[i], (mode & ACCESSPERMS) | S_IRWXU, modified);
    return r;
}

int destination_create(struct destination *destination, const char *name, mode_t mode,
                       struct destination_file *file)
{
    int folder = current(destination)->fd;

    mode = (mode & ACCESSPERMS) | S_IRUSR;
    set_path(destination, name);
    *file = (struct destination_file){destination, name, .fd = -1};

    /* This is quicker, and nobody sees into a folder that is staged. */
    file->has_name =
        *destination->staged.name && (file->fd = openat(folder, name, CREATE_FILE, mode)) >= 0;
    if (!file->has_name)
        file->fd = temporary_open_unnamed(folder, ".", mode);
    if (file->fd != -EOPNOTSUPP)
        return MIN(file->fd, 0);
    begin_temporary(destination, &file->temporary);
    file->fd = openat(folder, file->temporary.name, CREATE_FILE, mode);
    return file->fd < 0 ? -errno : 0;
}

int destination_finish(struct destination_file *file, int64_t size, time_t modified)
{
    struct destination *destination = file->destination;
    int folder = current(destination)->fd, r = 0;

    set_modified(file->fd, modified);
    if (file->has_name) {
        if (close(TAKE_FD(file->fd)) < 0)
            return -errno;
        file->has_name = false; /* so that releasing it leaves it there */
        if (!numbers_names(destination))
            transfer_report_file(destination->report, buf_slice(&destination->path), size);
        return 0;
    }
    if (!*file->temporary.name) {
        r = temporary_link(file->fd, folder, file->name);
        if (r != -EEXIST)
            return r ?: arrived(destination, file->name);
        begin_temporary(destination, &file->temporary);
        r = temporary_link(file->fd, folder, file->temporary.name);
    }
    if (close(TAKE_FD(file->fd)) < 0)
        r = r ?: -errno;
    return publish(destination, r, TAKE_VALUE(file->temporary, (struct temporary){0}), file->name);
}

void destination_file_release(struct destination_file *file)
{
    fd_close(&file->fd);
    if (file->has_name)
        unlinkat(current(file->destination)->fd, file->name, 0);
    discard(file->destination, &file->temporary);
}

int destination_symlink(struct destination *destination, const char *name, const char *target)
{
    struct temporary temporary;

    begin_temporary(destination, &temporary);
    int r = symlinkat(target, current(destination)->fd, temporary.name) < 0 ? -errno : 0;
    return publish(destination, r, temporary, name);
}

int destination_hardlink(struct destination *destination, const char *name, char *const *source,
                         size_t count)
{
    bool in_staged = *destination->staged.name && count > 1 &&
                     strcmp(*source, destination->folders[1].name) == 0;
    AUTO_CLOSE int folder = fcntl(destination->folders[in_staged].fd, F_DUPFD_CLOEXEC, 0);
    struct temporary temporary;
    struct stat st;

    for (source += in_staged, count -= in_staged; count > 1 && folder >= 0; count--) {
        AUTO_CLOSE int outer = folder;

        folder = openat(outer, *source++, OPEN_FOLDER);
    }
    if (folder < 0 || fstatat(folder, *source, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    /* At another depth, a symbolic link that led inwards could lead out. */
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    if (tfind(inode_key(&st), &destination->kept_inodes, compare_addresses))
        return -ESTALE;
    begin_temporary(destination, &temporary);
    int r = linkat(folder, *source, current(destination)->fd, temporary.name, 0) < 0 ? -errno : 0;
    return publish(destination, r, temporary, name);
}
