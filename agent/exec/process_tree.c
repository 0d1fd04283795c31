#include "agent/exec/process_tree.h"

#include "agent/exec/table.h"
#include "lib/linux/procfs.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#define SPARE_GROUPS_MAX 4
#define PROCESSES_MAX 32768
#define ENVIRONMENT_READ_MAX (2 * MIB)

/* Making and removing a memory cgroup costs the kernel far more than using one again. */
static struct process_tree spares[SPARE_GROUPS_MAX];
static size_t spare_count;

/* Groups that still had members when their jobs were forgotten. */
struct orphanage {
    char group[sizeof(spares->group)];
    struct orphanage *next;
};
static struct orphanage *orphanages;

/* Without a tree, all that can be counted is the whole workstation's kills. */
static struct cgroup_events read_events(const struct process_tree *family)
{
    struct cgroup_events events = {0};

    if (!*family->group || cgroup_events(family->group, &events) < 0)
        events.oom_kills = cgroup_number(
            CGROUP_MEMORY, ".", cgroup_is_unified() ? "memory.events" : "memory.oom_control",
            "oom_kill", 0);
    return events;
}

void process_tree_init(struct process_tree *family)
{
    static uint64_t number;
    struct error ignored;

    if (spare_count) {
        *family = spares[--spare_count];
        process_tree_reset_events(family);
        return;
    }
    *family = (struct process_tree){0};
    snprintf(family->group, sizeof(family->group), CGROUP_JOBS "/%s-%" PRIu64, table_epoch(),
             ++number);
    if (cgroup_make(family->group, &ignored) == 0)
        return;
    *family->group = '\0';
    snprintf(family->mark, sizeof(family->mark), PROCESS_TREE_MARK_NAME "=%s.%" PRIu64,
             table_epoch(), number);
    process_tree_reset_events(family);
}

bool process_tree_retire(struct process_tree *family)
{
    if (!*family->group)
        return true;
    if (cgroup_members(family->group, NULL, 0) > 0)
        return false;

    if (!family->killed && spare_count < SPARE_GROUPS_MAX) {
        struct process_tree *spare = &spares[spare_count++];

        *spare = (struct process_tree){0};
        memcpy(spare->group, family->group, sizeof(spare->group));
    } else if (cgroup_remove(family->group) < 0) {
        return false;
    }
    *family->group = '\0';
    return true;
}

void process_tree_free(struct process_tree *family)
{
    buf_free(&family->seen);
    if (process_tree_retire(family))
        return;

    for (struct orphanage **link = &orphanages, *old; (old = *link);) {
        if (cgroup_remove(old->group) == 0) {
            *link = old->next;
            free(old);
        } else {
            link = &old->next;
        }
    }
    struct orphanage *orphanage = NEW(struct orphanage);
    memcpy(orphanage->group, family->group, sizeof(orphanage->group));
    orphanage->next = orphanages;
    orphanages = orphanage;
}

static bool is_marked(const struct process_tree *family, pid_t pid)
{
    AUTO_BUF struct buf environment = BUF_LIMITED(ENVIRONMENT_READ_MAX);

    return procfs_read(pid, "environ", &environment) &&
           memmem(environment.data, environment.len, family->mark, strlen(family->mark) + 1);
}

static bool is_known(const struct process_tree *family, const struct procfs_stat *process)
{
    const struct procfs_stat *seen = (const void *)family->seen.data;

    if (family->leader && (process->pid == family->leader || process->session == family->leader))
        return true;
    for (size_t i = 0; i < family->seen.len / sizeof(*seen); i++)
        if (seen[i].pid == process->pid && seen[i].started == process->started)
            return true;
    return is_marked(family, process->pid);
}

static void move_to(struct procfs_stat *all, size_t from, size_t to)
{
    struct procfs_stat moved = all[from];

    all[from] = all[to];
    all[to] = moved;
}

/* Replaces `seen` with the members that live now. */
static size_t search_processes(struct process_tree *family)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, PROCESSES_MAX, sizeof(*pids));
    size_t listed = *family->mark ? procfs_list("/proc", pids, PROCESSES_MAX) : 0;
    AUTO_FREE struct procfs_stat *all = xcalloc(listed + 1, sizeof(*all));
    size_t count = 0, members = 0;
    struct procfs_stat agent = {0};

    procfs_stat(getpid(), &agent);
    for (size_t i = 0; i < listed; i++) {
        struct procfs_stat *process = &all[count];

        if (!procfs_stat(pids[i], process) || process->state == 'Z' ||
            process->started < agent.started || process->pid == agent.pid)
            continue;
        if (is_known(family, process))
            move_to(all, count, members++);
        count++;
    }
    for (size_t parent = 0; parent < members; parent++)
        for (size_t i = members; i < count; i++)
            if (all[i].parent == all[parent].pid)
                move_to(all, i, members++);

    buf_clear(&family->seen);
    buf_append(&family->seen, SLICE(all, members * sizeof(*all)));
    return family->seen.len / sizeof(*all);
}

static pid_t seen_pid(const struct process_tree *family, size_t index)
{
    return ((const struct procfs_stat *)(const void *)family->seen.data)[index].pid;
}

size_t process_tree_members(struct process_tree *family, pid_t *pids, size_t max)
{
    if (*family->group) {
        int count = cgroup_members(family->group, pids, max);
        return count < 0 ? 0 : MIN((size_t)count, max);
    }

    size_t count = search_processes(family);
    for (size_t i = 0; i < count && i < max; i++)
        pids[i] = seen_pid(family, i);
    return MIN(count, max);
}

size_t process_tree_signal(struct process_tree *family, int signal)
{
    family->killed = family->killed || signal == SIGKILL;
    if (*family->group) {
        int count = cgroup_signal(family->group, signal);

        /* It may have moved itself to another group, or have failed to join this one. */
        if (family->leader && (signal == SIGKILL || count <= 0))
            kill(family->leader, signal);
        return count < 0 ? 0 : (size_t)count;
    }

    /* The subreaper is frozen and dies last, so that it inherits whatever is forked meanwhile. */
    if (signal == SIGKILL && family->leader)
        kill(family->leader, SIGSTOP);
    size_t count = search_processes(family);
    for (size_t i = 0; i < count; i++)
        if (signal != SIGKILL || count == 1 || seen_pid(family, i) != family->leader)
            kill(seen_pid(family, i), signal);
    return count;
}

void process_tree_reset_events(struct process_tree *family)
{
    family->before = read_events(family);
}

struct cgroup_events process_tree_events(const struct process_tree *family)
{
    struct cgroup_events now = read_events(family);

    return (struct cgroup_events){now.oom_kills - family->before.oom_kills,
                                  now.refused_forks - family->before.refused_forks};
}
