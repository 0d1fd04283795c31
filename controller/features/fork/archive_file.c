#include "controller/features/fork/archive_file.h"

#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/base/tree.h"
#include "lib/cli/cli.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#define MODE 0600
#define ROOM_STEP ((int64_t)(4 * MIB))

static int refuse_to_replace(const char *path, struct error *err)
{
    return error_set(err, EEXIST, "%s exists; choose another name, or replace it with --force",
                     path);
}

static int check_place(const char *path, bool may_replace, struct error *err)
{
    struct stat st;

    if (lstat(path, &st) < 0)
        return 0;
    if (!S_ISREG(st.st_mode))
        return error_set(err, EINVAL,
                         "%s is not a regular file; name one, or - for standard output", path);
    return may_replace ? 0 : refuse_to_replace(path, err);
}

static void take_temporary_name(struct archive_file *file)
{
    temporary_begin(&file->temporary, file->folder);
    file->temporary_path = xasprintf("%s/%s", file->folder, file->temporary.name);
}

int archive_file_open(struct archive_file *file, const char *path, bool may_replace,
                      struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path), *notes = settings_data_path("temporary");

    *file = (struct archive_file){.fd = -1, .path = path, .may_replace = may_replace};
    if (streq(path, "-"))
        return isatty(STDOUT_FILENO)
                   ? error_set(err, CLI_EUSAGE, "an archive is not for a terminal; name a file")
                   : 0;
    int r = check_place(path, may_replace, err);
    if (r < 0 || !(file->folder = realpath(dirname(copy), NULL)))
        return r ?: error_errno(err, "cannot write %s", path);

    temporary_start(notes);
    file->fd = temporary_open_unnamed(AT_FDCWD, file->folder, MODE);
    if (file->fd == -EOPNOTSUPP) {
        take_temporary_name(file);
        file->fd = open(file->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MODE);
    }
    return file->fd < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

int archive_file_write(struct archive_file *file, struct slice bytes, struct error *err)
{
    int r = 0;

    file->size += (int64_t)bytes.len;
    if (file->folder && file->size > file->room_until) {
        file->room_until += ROOM_STEP;
        r = disk_check_room(file->folder, ROOM_STEP, err);
    }
    if (r == 0 && (r = fd_write_all(file->folder ? file->fd : STDOUT_FILENO, bytes)) < 0)
        return error_sys(err, r, "cannot write %s", file->path);
    return r;
}

static int give_name(struct archive_file *file)
{
    int r = 0;

    if (!file->temporary_path) {
        take_temporary_name(file);
        r = temporary_link(file->fd, AT_FDCWD, file->temporary_path);
    }
    if (r == 0 && file->may_replace)
        return rename(file->temporary_path, file->path) < 0 ? -errno : 0;
    return r ?: tree_rename_if_free(AT_FDCWD, file->temporary_path, AT_FDCWD, file->path);
}

int archive_file_finish(struct archive_file *file, struct error *err)
{
    if (!file->folder)
        return 0;

    AUTO_CLOSE int folder = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = fsync(file->fd) < 0 ? -errno : give_name(file);
    if (r == 0 && folder >= 0 && fsync(folder) < 0 && errno != EINVAL)
        r = -errno;
    if (r == -EEXIST)
        return refuse_to_replace(file->path, err);
    return r < 0 ? error_sys(err, r, "cannot write %s", file->path) : 0;
}

void archive_file_close(struct archive_file *file)
{
    if (file->temporary_path)
        unlink(file->temporary_path);
    temporary_end(&file->temporary);
    fd_close(&file->fd);
    free(file->temporary_path);
    free(file->folder);
}
