#include "lib/disk/alarm.h"

#include "lib/disk/processes.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define COUNTERS_MAX 768

/* A thread that wakes either goes back to sleep, or runs for longer than this many nanoseconds. */
static const struct {
    uint64_t what, period;
} events[] = {{PERF_COUNT_SW_CONTEXT_SWITCHES, 1}, {PERF_COUNT_SW_TASK_CLOCK, 10000}};

static int counters[COUNTERS_MAX];
static size_t count;

/* It fires once, and then costs nothing. */
static int add_counter(pid_t thread, size_t event, pid_t sleeper)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attributes),
                                         .config = events[event].what,
                                         .sample_period = events[event].period,
                                         .disabled = true};
    if (count == COUNTERS_MAX)
        return -E2BIG;

    int fd = (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ESRCH ? 0 : -errno;
    counters[count++] = fd;
    if (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, sleeper}) < 0 ||
        fcntl(fd, F_SETFL, O_ASYNC) < 0 || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0)
        return -errno;
    return 0;
}

static int add_process(pid_t pid, pid_t sleeper)
{
    char path[sizeof("/proc/2147483647/task")];

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    AUTO(closedir) DIR *threads = opendir(path);
    int r = threads || errno == ENOENT ? 0 : -errno;
    for (pid_t thread; r == 0 && threads && (thread = processes_next(threads));)
        for (size_t event = 0; r == 0 && event < ARRAY_SIZE(events); event++)
            r = add_counter(thread, event, sleeper);
    return r;
}

int alarm_set(pid_t sleeper)
{
    AUTO(closedir) DIR *proc = opendir("/proc");

    int r = proc ? 0 : -errno;
    for (pid_t pid; r == 0 && proc && (pid = processes_next(proc));)
        if (pid != 1 && pid != sleeper)
            r = add_process(pid, sleeper);
    if (r < 0)
        alarm_clear();
    return r;
}

void alarm_clear(void)
{
    while (count)
        close(counters[--count]);
}
