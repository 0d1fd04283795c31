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

/* The second reads that file's text, and leaves `pid` 0. */
bool procfs_stat(pid_t pid, struct procfs_stat *stat);
bool procfs_parse_stat(struct slice text, struct procfs_stat *stat);

struct procfs_mount {
    int64_t id;
    dev_t device;
    struct slice point; /* with white space and backslashes in octal */
    struct slice line;
};

/* These take the next entry from the text of `mountinfo`, and of `cgroup`. */
bool procfs_next_mount(struct slice *rest, struct procfs_mount *mount);
bool procfs_next_cgroup(struct slice *rest, struct slice *controllers, struct slice *path);

/* The number in the line "KEY NUMBER", or with a NULL key a line's one number; else `otherwise`. */
int64_t procfs_number(struct slice text, const char *key, int64_t otherwise);

/* A value from variables as `environ` has them, or SLICE_NONE. */
struct slice procfs_variable(struct slice variables, const char *name);

/* Stores up to `max` of the numbers in /proc or in a task folder. Returns how many. */
size_t procfs_list(const char *folder, pid_t *ids, size_t max);

/* The nanoseconds for which a process has run, or 0 if it has gone. It opens no file. */
int64_t procfs_cpu_time(pid_t pid);
