/*
 * The workstation's cgroup tree, on v1, hybrid and v2 alike. Init builds it below its own cgroup:
 *
 *   system/                       init and the agent, which keep a reserve of memory and pids
 *   work/{jobs,services,docker}/  everything else, under the workspace's limits less that reserve
 *
 * A group is named by its path in the tree, such as CGROUP_JOBS "/17", and holds no descriptor. A
 * process has one tree, found once. Without one, whatever names a group returns -ENOTSUP.
 */
#pragma once

#include "lib/base/buf.h"

#include <sys/types.h>

#define CGROUP_SYSTEM "system"
#define CGROUP_WORK "work"
#define CGROUP_JOBS "work/jobs"
#define CGROUP_SERVICES "work/services"
#define CGROUP_DOCKER "work/docker"

#define CGROUP_PATH_MAX 512

/* On v1 each of these is a hierarchy of its own. */
enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPU,
    CGROUP_CONTROLLERS
};

/* Finds the tree that init built, or says why there is none. Calls after the first cost nothing. */
int cgroup_find(struct error *err);

/* A group that exists already is no error. */
int cgroup_make(const char *group, struct error *err);

/* Removes a group and those below it. Returns 0, or -EBUSY while it has members. */
int cgroup_remove(const char *group);

/*
 * Starts a process in `group` (NULL: the caller's own) as vfork does: `child` runs in the caller's
 * memory, with every signal blocked, until it execs or calls _exit. It must do one of the two.
 * Returns the pid, or a negative errno. A child that cannot join the group runs outside it.
 *
 * Joining through cgroup.procs would wait out an RCU grace period, some milliseconds on an idle
 * machine. This does not.
 */
pid_t cgroup_spawn(const char *group, void (*child)(void *), void *argument);

/* For that: a descriptor of the group's folder on v2, or a negative errno. */
int cgroup_open(const char *group);

/* Stores up to `max` members of the group and those below it. Returns how many there are. */
int cgroup_members(const char *group, pid_t *pids, size_t max);

/*
 * Signals those members and returns how many there were. None can escape SIGKILL by forking; after
 * it, the group is good only for removal, which succeeds once they have died.
 */
int cgroup_signal(const char *group, int signal);

/*
 * Counts that only grow, so compare two readings. Linux 6.11 and later on v2 charge a refused fork
 * to the group whose limit refused it, so there `refused_forks` covers the whole workspace.
 */
struct cgroup_events {
    int64_t oom_kills;
    int64_t refused_forks;
};
int cgroup_events(const char *group, struct cgroup_events *events);

/*
 * The workspace's memory in bytes, less the cache that the kernel would drop first. The limit is at
 * most the machine's memory. Works without a tree, and where cgroups are read-only.
 */
int cgroup_memory(int64_t *used, int64_t *limit);

/* Gives CGROUP_WORK the workspace's limits, as they are now, less the reserve. */
int cgroup_limit_work(struct error *err);

/* What init builds the tree with. */

/* Makes the caller's own cgroup the root of the tree, whose name is ".". */
int cgroup_take_root(struct error *err);
void cgroup_abandon(const struct error *why);
bool cgroup_is_unified(void);

/* The root, as a path from where its hierarchy is mounted: "" if it is the mount itself. */
const char *cgroup_root_path(void);

int cgroup_read(enum cgroup_controller controller, const char *group, const char *file,
                struct buf *out);
int cgroup_write(enum cgroup_controller controller, const char *group, const char *file,
                 const char *text);

/* The number after `key` in a file, or with a NULL key the file's one number; else `otherwise`. */
int64_t cgroup_number(enum cgroup_controller controller, const char *group, const char *file,
                      const char *key, int64_t otherwise);

/* Moves the calling process, which must have one thread. */
int cgroup_enter(const char *group);
