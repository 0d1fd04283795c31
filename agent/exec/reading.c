#include "agent/exec/reading.h"

#include "lib/linux/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#define PROCESSES_MAX 64
#define THREADS_MAX 64
#define WATCHED_FDS_MAX 64
#define CONTROLLING_TERMINAL makedev(5, 0)

struct sleeper {
    pid_t id;
    const struct stat *input;
    long call;
    uint64_t first, second; /* its arguments */
};

static bool is_input(const struct sleeper *sleeper, long fd)
{
    struct stat st;
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/fd/%ld", sleeper->id, fd);
    if (stat(path, &st) < 0)
        return false;
    return (st.st_dev == sleeper->input->st_dev && st.st_ino == sleeper->input->st_ino) ||
           (S_ISCHR(sleeper->input->st_mode) && st.st_rdev == CONTROLLING_TERMINAL);
}

static bool read_memory(const struct sleeper *sleeper, uint64_t address, void *data, size_t size)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/mem", sleeper->id);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && pread(fd, data, size, (off_t)address) == (ssize_t)size;
}

static bool selects_input(const struct sleeper *sleeper)
{
    uint64_t set;

    if (!read_memory(sleeper, sleeper->second, &set, sizeof(set)))
        return false;
    for (unsigned fd = 0; fd < MIN((unsigned)sleeper->first, WATCHED_FDS_MAX); fd++)
        if ((set >> fd & 1) && is_input(sleeper, fd))
            return true;
    return false;
}

static bool polls_input(const struct sleeper *sleeper)
{
    struct pollfd watched[WATCHED_FDS_MAX];
    size_t count = MIN(sleeper->second, WATCHED_FDS_MAX);

    if (!read_memory(sleeper, sleeper->first, watched, count * sizeof(*watched)))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((watched[i].events & POLLIN) && is_input(sleeper, watched[i].fd))
            return true;
    return false;
}

/* An epoll descriptor lists what it watches, in lines such as "tfd: 0 events: 19 ...". */
static bool epolls_input(const struct sleeper *sleeper)
{
    AUTO_BUF struct buf text = BUF_LIMITED(MIB);
    char file[32], *end;

    snprintf(file, sizeof(file), "fdinfo/%d", (int)sleeper->first);
    const char *at = procfs_read(sleeper->id, file, &text);
    for (int i = 0; at && i < WATCHED_FDS_MAX && (at = strstr(at, "tfd:")); i++) {
        long fd = strtol(at + strlen("tfd:"), &end, 10);

        at = skip_prefix(end, " events:");
        if (at && (strtoul(at, NULL, 16) & EPOLLIN) && is_input(sleeper, fd))
            return true;
    }
    return false;
}

static enum reading judge(const struct sleeper *sleeper)
{
    switch (sleeper->call) {
    case SYS_read:
    case SYS_readv:
    case SYS_splice:
        return is_input(sleeper, (int)sleeper->first) ? READING_BLOCKED : READING_NOT;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return selects_input(sleeper) ? READING_AMONG_OTHERS : READING_NOT;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return polls_input(sleeper) ? READING_AMONG_OTHERS : READING_NOT;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return epolls_input(sleeper) ? READING_AMONG_OTHERS : READING_NOT;
    default:
        return READING_NOT;
    }
}

struct survey {
    enum reading reading;
    bool any_running, any_hidden;
};

static void survey_thread(struct survey *survey, pid_t id, const struct stat *input)
{
    AUTO_BUF struct buf text = {0};
    struct sleeper sleeper = {.id = id, .input = input};
    const char *line = procfs_read(id, "syscall", &text);
    struct procfs_stat thread;
    char *end;

    if (!line) {
        survey->any_hidden |= procfs_stat(id, &thread) && thread.state == 'S';
    } else if (skip_prefix(line, "running")) {
        survey->any_running = true;
    } else {
        sleeper.call = strtol(line, &end, 10);
        sleeper.first = strtoull(end, &end, 16);
        sleeper.second = strtoull(end, &end, 16);

        enum reading reading = judge(&sleeper);
        survey->reading = MAX(survey->reading, reading);
    }
}

static struct survey survey_processes(const struct input *input)
{
    pid_t pids[PROCESSES_MAX];
    size_t count = process_tree_members(input->readers, pids, PROCESSES_MAX);
    struct survey survey = {READING_NOT, .any_hidden = count == PROCESSES_MAX};
    struct stat file = {0};

    /* A pipe's two ends are one file, but not a terminal's. */
    fstat(input->terminal >= 0 ? input->terminal : input->fd, &file);
    for (size_t i = 0; i < count; i++) {
        pid_t threads[THREADS_MAX];
        char folder[32];

        snprintf(folder, sizeof(folder), "/proc/%d/task", pids[i]);
        for (size_t t = procfs_list(folder, threads, THREADS_MAX); t--;)
            survey_thread(&survey, threads[t], &file);
    }
    return survey;
}

enum reading reading_of(const struct input *input)
{
    if (!input_is_open(input) || input->queued.len)
        return READING_NOT;
    /* Polling a terminal makes the kernel deliver what was typed, and so wake its reader. */
    if (input->terminal >= 0 && poll(&(struct pollfd){input->terminal, POLLIN, 0}, 1, 0) > 0)
        return READING_NOT;

    struct survey survey = survey_processes(input);
    return survey.any_running ? READING_NOT : survey.reading;
}

bool reading_is_possible(const struct input *input)
{
    struct survey survey = survey_processes(input);

    return survey.reading != READING_NOT || survey.any_hidden;
}
