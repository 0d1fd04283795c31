/* Reading /proc. Any process may be gone by the time that it is asked about. */
#pragma once

#include "lib/base/buf.h"

#include <sys/types.h>

struct procfs_stat {
    pid_t pid, parent, session;
    char state;
    uint64_t started; /* tells it from a later process with the same pid */
};

/* Replaces `out` with /proc/<pid>/<file>. Returns it as a string, or NULL if it is unreadable. */
const char *procfs_read(pid_t pid, const char *file, struct buf *out);

bool procfs_stat(pid_t pid, struct procfs_stat *stat);

/* Stores up to `max` of the numbers in /proc or in a task folder. Returns how many. */
size_t procfs_list(const char *folder, pid_t *ids, size_t max);

/* The nanoseconds for which a process has run, or 0 if it has gone. It opens no file. */
int64_t procfs_cpu_time(pid_t pid);
