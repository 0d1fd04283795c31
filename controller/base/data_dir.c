#include "controller/base/data_dir.h"

#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/io/net.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>

#define SOCKET_NAME "berth.sock"
#define DAEMON_LOCK_NAME "daemon.lock"
#define STARTUP_LOCK_NAME "startup.lock"
#define RESERVE_NAME "reserve"
#define RESERVE_SIZE ((off_t)MIB)
#define RESERVE_STEP (64 * (off_t)KIB) /* enough for a few transactions */

int data_dir_prepare(struct error *err)
{
    struct stat st;

    int r = fs_mkdirs(settings.data_dir, 0700, err);
    if (r == 0 && (stat(settings.data_dir, &st) < 0 ||
                   (st.st_mode & 077 && chmod(settings.data_dir, st.st_mode & 07700) < 0)))
        r = error_errno(err, "cannot make %s private", settings.data_dir);
    return r < 0 ? error_set(err, r, "%s; choose another folder with BERTH_DATA_DIR", err->message)
                 : 0;
}

int data_dir_check_room(struct error *err)
{
    struct statvfs fs;

    if (statvfs(settings.data_dir, &fs) < 0 || fs.f_blocks == 0 ||
        fs.f_bavail * fs.f_frsize >= RESERVE_STEP)
        return 0;
    return error_set(err, ENOSPC,
                     "the disk of %s is full, so changes cannot be saved; free some space, as with "
                     "`berth workspace prune`",
                     settings.data_dir);
}

int data_dir_open(const char *name, int flags, struct error *err)
{
    AUTO_FREE char *path = settings_data_path(name);
    int fd = open(path, flags | O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    return fd < 0 ? error_errno(err, "cannot write to the data folder (BERTH_DATA_DIR): %s", path)
                  : fd;
}

void data_dir_fill_reserve(void)
{
    AUTO_CLOSE int fd = data_dir_open(RESERVE_NAME, 0, IGNORE_ERROR);
    struct statvfs fs;

    if (fd >= 0 && fstatvfs(fd, &fs) == 0 && fs.f_bavail * fs.f_frsize >= 2 * RESERVE_SIZE)
        posix_fallocate(fd, 0, RESERVE_SIZE);
}

bool data_dir_spend_reserve(bool for_deletion)
{
    AUTO_CLOSE int fd = data_dir_open(RESERVE_NAME, 0, IGNORE_ERROR);
    struct stat st;

    return fd >= 0 && fstat(fd, &st) == 0 && st.st_size > (for_deletion ? 0 : RESERVE_SIZE / 2) &&
           ftruncate(fd, MAX(st.st_size - RESERVE_STEP, 0)) == 0;
}

/* A socket's address has room for about a hundred bytes; a longer path goes by way of /proc. */
char *data_dir_socket_path(const char *name)
{
    static int folder = -1;
    AUTO_FREE char *path = settings_data_path(name);

    if (strlen(path) < sizeof(((struct sockaddr_un){0}).sun_path))
        return TAKE_PTR(path);
    if (folder < 0)
        folder = open(settings.data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return xasprintf("/proc/self/fd/%d/%s", folder, name);
}

int data_dir_listen(struct error *err)
{
    AUTO_FREE char *path = data_dir_socket_path(SOCKET_NAME);

    return net_listen_unix(path, err);
}

int data_dir_connect(struct error *err)
{
    AUTO_FREE char *path = data_dir_socket_path(SOCKET_NAME);

    return net_connect_unix(path, err);
}

/* A record lock, unlike flock, says who holds it. */
int data_dir_lock_daemon(struct error *err)
{
    AUTO_CLOSE int fd = data_dir_open(DAEMON_LOCK_NAME, 0, err);
    if (fd < 0)
        return fd;

    if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return TAKE_FD(fd);
    if (errno != EAGAIN && errno != EACCES)
        return error_errno(err, "cannot lock %s", settings.data_dir);
    return error_set(err, EBUSY, "a controller is already running for %s; `berth stop` ends it",
                     settings.data_dir);
}

pid_t data_dir_daemon_pid(void)
{
    AUTO_CLOSE int fd = data_dir_open(DAEMON_LOCK_NAME, 0, IGNORE_ERROR);
    struct flock lock = {.l_type = F_WRLCK};

    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

void data_dir_prefer_running(void)
{
    const struct setting *setting = settings_table();
    const char *named = json_get_string(settings.from_file, setting->name);
    const char *usual = settings_default(setting);

    if (!named || !usual || !streq(skip_folder(settings.env_file, usual), "/berth.env"))
        return;
    settings_set(setting, usual);
    if (data_dir_daemon_pid() == 0)
        settings_set(setting, named);
}

int data_dir_lock_startup(struct error *err)
{
    AUTO_CLOSE int fd = data_dir_prepare(err) ?: data_dir_open(STARTUP_LOCK_NAME, 0, err);

    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", settings.data_dir);
    return TAKE_FD(fd);
}
