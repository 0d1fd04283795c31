#include "init/outer/disk.h"

#include "init/helpers/disk_child.h"
#include "init/outer/environment.h"
#include "init/outer/ids.h"
#include "init/outer/quota.h"
#include "init/outer/stage.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/disk/alarm.h"
#include "lib/disk/calls.h"
#include "lib/protocol/disk.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define WRITABLE STAGE "/" DISK_STAGED "-writable"
#define STRIKES OUTER_SYSTEM "/disk-strikes"
#define ERRAND_SIGNAL SIGIO
#define QUOTA_ROOM_TO_DELETE ((int64_t)(32 * MIB))

struct handover {
    int init, listener;
};

static const char *const folders[] = {STAGE "/" OUTER_REPO, STAGE "/" OUTER_HOME,
                                      STAGE "/" OUTER_DOCKER, OUTER_SYSTEM};
static struct space_limits limits = {.reserve = DISK_RESERVE_BY_SIZE};
static struct handover handover;
static pid_t watcher;
static int line = -1;

/* Of a folder in a project, statfs gives the project's figures, and of a file the disk's. */
static void open_sources(struct watcher_setup *setup, bool has_quota)
{
    struct meter_sources *sources = &setup->sources;

    setup->strikes = open(STRIKES, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        sources->disks[i] = sources->folders.fds[i] = open(folders[i], O_PATH);
    sources->disk_count = sources->folders.count = ARRAY_SIZE(folders);
    if (!has_quota)
        return;
    sources->disk_count = 1;
    sources->disks[0] = setup->strikes < 0 ? sources->disks[0] : setup->strikes;
}

/* In the child. */
static int become_watcher(bool has_quota, struct error *err)
{
    struct watcher_setup setup = {.sources.limits = limits, .folder = WRITABLE};

    if (recv(line, &handover, sizeof(handover), 0) <= 0)
        return 0;
    open_sources(&setup, has_quota);

    int parent = (int)syscall(SYS_pidfd_open, 1, 0);
    int listener = (int)syscall(SYS_pidfd_getfd, parent, handover.listener, 0);
    if ((listener < 0 && handover.listener >= 0) || close(parent) < 0 ||
        setns((int)syscall(SYS_pidfd_open, handover.init, 0), CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot join the user namespace");
    return ids_become_root(err) ?: disk_child_run(&setup, has_quota, line, listener, err);
}

int disk_fork_watcher(struct error *err)
{
    struct slice given = environment_find(DISK_VARIABLE);
    int ends[2];

    if (given.data && space_parse_limits(given, &limits) < 0)
        return error_set(err, EINVAL, DISK_VARIABLE " is not two numbers");
    bool has_quota = quota_prepare(limits.limit > 0);
    if (!limits.limit && !limits.reserve)
        return 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (watcher = fork()) < 0)
        return error_errno(err, "cannot start the disk's watcher");
    close(ends[watcher == 0]);
    line = ends[watcher != 0];
    if (watcher == 0) {
        if (become_watcher(has_quota, err) < 0)
            log_line("%s", err->message);
        _exit(EXIT_FAILURE);
    }
    handover.listener = calls_forward(RINGS_REFUSED, err);
    return handover.listener == -ENOTSUP ? 0 : MIN(handover.listener, 0);
}

static int64_t do_errand(enum errand errand)
{
    if (errand == ERRAND_READ_QUOTA)
        return quota_used();
    if (errand == ERRAND_TIGHTEN_QUOTA)
        return quota_set(limits.limit);
    if (errand == ERRAND_LOOSEN_QUOTA)
        return quota_set(MAX(limits.limit, quota_used()) + QUOTA_ROOM_TO_DELETE);
    alarm_clear();
    return errand == ERRAND_SET_ALARM ? alarm_set(watcher) : 0;
}

/* Returns true at ERRAND_READY, and false once there is no more to read. */
static bool do_errands(int flags)
{
    for (char errand; recv(line, &errand, 1, flags) > 0;) {
        if (errand == ERRAND_READY)
            return true;
        send(line, &(int64_t){do_errand((enum errand)errand)}, sizeof(int64_t), MSG_NOSIGNAL);
    }
    return false;
}

int disk_start_watching(pid_t init, struct error *err)
{
    if (!watcher)
        return 0;
    int r = fs_mkdirs(WRITABLE, 0755, err)
                ?: stage_bind(WRITABLE, STAGE "/" DISK_STAGED, MOUNT_ATTR_RDONLY, err);
    if (r < 0)
        return r;

    handover.init = init;
    if (chown(WRITABLE, IDS_FIRST, IDS_FIRST) < 0 || fcntl(line, F_SETOWN, getpid()) < 0 ||
        fcntl(line, F_SETFL, O_ASYNC) < 0 || send(line, &handover, sizeof(handover), 0) < 0 ||
        !do_errands(0))
        return error_set(err, EIO, "the disk's watcher did not start");
    return 0;
}

int disk_admit_command(struct error *err)
{
    kill(1, DISK_WORK_SIGNAL);
    return access(WRITABLE, F_OK) == 0 ? calls_refuse(RINGS_REFUSED, err) : 0;
}

bool disk_handle_signal(int number)
{
    if (watcher && number == ERRAND_SIGNAL)
        do_errands(MSG_DONTWAIT);
    if (watcher && number == DISK_WORK_SIGNAL)
        kill(watcher, ALARM_SIGNAL);
    return getpid() == 1 && (number == ERRAND_SIGNAL || number == DISK_WORK_SIGNAL);
}

bool disk_is_watcher(pid_t pid)
{
    return pid == watcher;
}
