/*
 * The workstation's processes, which are all those in the watcher's /proc. Only the last function
 * reads anything that a process could keep it waiting for.
 */
#pragma once

#include "lib/base/fs.h"

/* Gives the next number in /proc or in a task folder, or 0 after the last. */
pid_t processes_next(DIR *folder);

#define FOR_EACH_PID(pid, folder)                                                                  \
    for (pid_t(pid) = (rewinddir(folder), 0); ((pid) = processes_next(folder));)

struct census {
    int64_t count;
    int64_t cpu_ns; /* it differs from the last if any has run, begun or ended */
};

/* Of all but this process. */
struct census processes_count(DIR *proc);

enum writes {
    WRITES_ALLOWED,
    WRITES_BY_DOCKER, /* which must keep its own records in order to delete anything */
    WRITES_REFUSED,
};

/* Sets each one's soft limit on the size of a file, so the kernel stops exactly those who write. */
void processes_limit(DIR *proc, enum writes writes);

/* The second kills those that have run since the first, except for Berth's and Docker's own. */
void processes_sample(DIR *proc, struct buf *samples);
void processes_kill_busy(DIR *proc, struct slice samples);

/* The bytes that they, and the children that they have waited for, have sent towards a disk. */
int64_t processes_written(void);
