#include "lib/disk/processes.h"

#include "lib/linux/procfs.h"
#include "lib/protocol/disk.h"

#include <signal.h>
#include <sys/resource.h>

#define DOCKER_FILE_MAX ((rlim_t)16 * MIB)
#define SWEEPS_MAX 4

/* Any program can take such a name, and then meets the watcher's later steps instead. */
static const char *const docker_names[] = {"dockerd", "containerd", "runc", NULL};
static const char *const berth_names[] = {"berth-", NULL};

pid_t processes_next(DIR *folder)
{
    int64_t id;

    for (struct dirent *entry; (entry = readdir(folder));)
        if (slice_to_int(slice_of(entry->d_name), 1, INT32_MAX, &id) == 0)
            return (pid_t)id;
    return 0;
}

/* PID 1 is either this process, or the one that does its errands. */
static bool is_watched(pid_t pid)
{
    return pid != 1 && pid != getpid();
}

struct census processes_count(DIR *proc)
{
    struct census census = {0};

    FOR_EACH_PID(pid, proc) {
        census.count += is_watched(pid);
        census.cpu_ns += is_watched(pid) ? procfs_cpu_time(pid) : 0;
    }
    return census;
}

static bool is_named(pid_t pid, const char *const *prefixes)
{
    AUTO_BUF struct buf text = {0};
    const char *name = procfs_read(pid, "comm", &text) ?: "";

    while (*prefixes && !skip_prefix(name, *prefixes))
        prefixes++;
    return *prefixes;
}

/* Returns whether it changed the limit. One that a program chose for itself is never raised. */
static bool limit_one(pid_t pid, enum writes writes)
{
    struct rlimit old;

    if (prlimit(pid, RLIMIT_FSIZE, NULL, &old) < 0)
        return false;

    bool is_ours = old.rlim_cur == DISK_FULL_FILE_MAX || old.rlim_cur == DOCKER_FILE_MAX;
    rlim_t wanted = DISK_FULL_FILE_MAX;
    if (writes == WRITES_ALLOWED)
        wanted = RLIM_INFINITY;
    else if (writes == WRITES_BY_DOCKER && is_named(pid, docker_names))
        wanted = DOCKER_FILE_MAX;

    struct rlimit new = {MIN(wanted, old.rlim_max), old.rlim_max};
    if (new.rlim_cur == old.rlim_cur || (new.rlim_cur > old.rlim_cur && !is_ours))
        return false;
    return prlimit(pid, RLIMIT_FSIZE, &new, NULL) == 0;
}

/* A child that is born during one sweep may have its parent's earlier limit. */
void processes_limit(DIR *proc, enum writes writes)
{
    bool changed = true;

    for (int sweep = 0; changed && sweep < SWEEPS_MAX; sweep++) {
        changed = false;
        FOR_EACH_PID(pid, proc)
            changed |= limit_one(pid, writes);
    }
}

struct sample {
    int64_t pid, cpu_ns;
};

void processes_sample(DIR *proc, struct buf *samples)
{
    buf_clear(samples);
    FOR_EACH_PID(pid, proc)
        buf_append(samples,
                   SLICE(&((struct sample){pid, procfs_cpu_time(pid)}), sizeof(struct sample)));
}

/* Both lists are in the order of their numbers. */
void processes_kill_busy(DIR *proc, struct slice samples)
{
    struct sample sample = {0};

    FOR_EACH_PID(pid, proc) {
        for (; sample.pid < pid && samples.len >= sizeof(sample);
             samples = slice_skip(samples, sizeof(sample)))
            memcpy(&sample, samples.data, sizeof(sample));
        if (is_watched(pid) && (sample.pid != pid || sample.cpu_ns != procfs_cpu_time(pid)) &&
            !is_named(pid, docker_names) && !is_named(pid, berth_names))
            kill(pid, SIGKILL);
    }
}

int64_t processes_written(void)
{
    AUTO(closedir) DIR *proc = opendir("/proc");
    AUTO_BUF struct buf text = {0};
    int64_t total = 0;

    for (pid_t pid; proc && (pid = processes_next(proc));)
        total += procfs_number(slice_of(procfs_read(pid, "io", &text)), "write_bytes:", 0);
    return total;
}
