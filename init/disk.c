#include "init/disk.h"

#include "init/link.h"
#include "init/machine.h"
#include "lib/disk/alarm.h"
#include "lib/disk/calls.h"
#include "lib/disk/processes.h"
#include "lib/disk/watcher.h"
#include "lib/linux/procfs.h"
#include "lib/protocol/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#define TIMERS_MAX 8

static const char *const folders[] = {"/workspace", "/home/agent", "/var/lib/docker"};

static struct watcher_setup setup = {.folder = DISK_FOLDER, .strikes = -1};
static pthread_t thread;
static pthread_barrier_t meeting;
static bool is_running;
static int opened, listener;
static struct error failure;

static timer_t timers[TIMERS_MAX];
static size_t timer_count;

static void clear_alarm(void)
{
    alarm_clear();
    while (timer_count)
        timer_delete(timers[--timer_count]);
}

/* It fires at the first clock tick that finds the process running. */
static int add_timer(pid_t pid)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL, ._sigev_un._tid = gettid()};
    clockid_t clock;

    if (timer_count == TIMERS_MAX || clock_getcpuclockid(pid, &clock) != 0 ||
        timer_create(clock, &event, &timers[timer_count]) < 0)
        return -EBUSY;
    return timer_settime(timers[timer_count++], 0, &(struct itimerspec){.it_value.tv_nsec = 1},
                         NULL);
}

/*
 * With no privilege, the kernel does not say when a process forks. So there must be none but the
 * agent, which says so itself, and those that the engine has started, such as the relay.
 */
static int set_alarm_on_agent(void)
{
    AUTO(closedir) DIR *proc = opendir("/proc");
    struct procfs_stat stat;
    int r = proc ? 0 : -errno, started_inside = 0;

    for (pid_t pid; r == 0 && proc && (pid = processes_next(proc));) {
        started_inside += !procfs_stat(pid, &stat) || stat.parent != 0;
        r = started_inside > 1 ? -EBUSY : pid == 1 ? 0 : add_timer(pid);
    }
    if (r < 0)
        clear_alarm();
    return r;
}

static int set_alarm(void)
{
    return alarm_set(gettid()) == 0 ? 0 : set_alarm_on_agent();
}

/* Returns a descriptor of it if it is a folder that can be filled, or else -1. */
static int open_writable(const char *path, bool even_in_memory)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs fs;

    if (fd < 0 || fstatfs(fd, &fs) < 0 || (fs.f_flags & ST_RDONLY) || fs.f_blocks == 0)
        return -1;
    return fs.f_type != TMPFS_MAGIC || even_in_memory ? TAKE_FD(fd) : -1;
}

static bool is_counted(int fd)
{
    const struct usage_folders *counted = &setup.sources.folders;
    struct stat st, other;

    for (size_t i = 0; i < counted->count; i++)
        if (fstat(fd, &st) == 0 && fstat(counted->fds[i], &other) == 0 &&
            st.st_dev == other.st_dev && st.st_ino == other.st_ino)
            return true;
    return false;
}

static int add_folder(const char *path, bool even_in_memory, struct error *err)
{
    struct meter_sources *sources = &setup.sources;
    AUTO_CLOSE int fd = open_writable(path, even_in_memory);

    if (fd < 0 || is_counted(fd))
        return 0;
    if (sources->folders.count == USAGE_FOLDERS_MAX)
        return error_set(err, E2BIG, "it has more than %d volumes to watch", USAGE_FOLDERS_MAX);
    sources->folders.fds[sources->folders.count++] = fd;
    sources->disks[sources->disk_count++] = TAKE_FD(fd);
    return 0;
}

/* Those that its image declares. Where /output is a mount, it is a part of the home folder. */
static int add_volumes(struct error *err)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    int r = 0;

    if (!mounts)
        return error_errno(err, "cannot list its volumes");
    for (struct mntent *entry; r == 0 && (entry = getmntent(mounts));)
        if (!streq(entry->mnt_dir, "/") && !streq(entry->mnt_dir, "/output"))
            r = add_folder(entry->mnt_dir, false, err);
    endmntent(mounts);
    return r;
}

static int find_sources(bool is_hardened, struct error *err)
{
    int r = 0, root = is_hardened ? -1 : open_writable("/", false);

    if (root >= 0)
        setup.sources.disks[setup.sources.disk_count++] = root;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(folders); i++)
        r = add_folder(folders[i], setup.sources.limits.limit > 0, err);
    return r ?: add_volumes(err);
}

static void *watch(UNUSED void *unused)
{
    opened = watcher_open(&setup, &failure);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    if (opened < 0)
        return NULL;
    watcher_run(listener);
    _exit(EXIT_FAILURE);
}

/* The filter comes after the thread, which could not answer its own calls. */
static int start(bool is_hardened, struct error *err)
{
    setup.is_forgetful = is_hardened;
    setup.set_alarm = set_alarm;
    setup.clear_alarm = clear_alarm;

    /* A hardened workstation's programs have init's user, and could otherwise trace it. */
    prctl(PR_SET_DUMPABLE, 0);
    int r = pthread_barrier_init(&meeting, NULL, 2) ?: pthread_create(&thread, NULL, watch, NULL);
    if (r != 0)
        return error_sys(err, r, "cannot watch the disk");
    pthread_barrier_wait(&meeting);
    is_running = opened == 0;
    *err = failure;
    listener =
        is_running ? calls_forward(is_hardened ? RINGS_REFUSED : RINGS_ALLOWED, err) : opened;
    pthread_barrier_wait(&meeting);
    return listener == -ENOTSUP && is_running ? 0 : MIN(listener, 0);
}

int disk_start_watcher(struct error *err)
{
    struct space_limits *limits = &setup.sources.limits;

    if (machine_is_inside() || space_parse_limits(slice_of(getenv(DISK_VARIABLE)), limits) < 0 ||
        !(limits->limit || limits->reserve))
        return unsetenv(DISK_VARIABLE);

    bool is_hardened = streq(getenv("BERTH_PROFILE"), "hardened");
    int r = find_sources(is_hardened, err);
    if (r == 0 && setup.sources.disk_count == 0) /* as for most tasks */
        return unsetenv(DISK_VARIABLE);
    if ((r = r ?: start(is_hardened, err)) < 0 && is_hardened)
        return error_wrap(err, r, "with no watcher, it needs BERTH_DISK_RESERVE=0 and no limit");
    if (r < 0) /* root could lift the limits anyway */
        link_report_degraded("disk", err);
    return 0;
}

void disk_wake_watcher(void)
{
    if (is_running)
        pthread_kill(thread, ALARM_SIGNAL);
}
