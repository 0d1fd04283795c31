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
static struct buf leftovers; /* their names, each ended by a NUL */

/* Without cgroups, all that can be counted is the whole workstation's kills. */
static struct cgroup_events read_events(const struct process_tree *tree)
{
    struct cgroup_events events = {0};

    if (!*tree->group || cgroup_events(tree->group, &events) < 0)
        events.oom_kills = cgroup_number(
            CGROUP_MEMORY, ".", cgroup_is_unified() ? "memory.events" : "memory.oom_control",
            "oom_kill", 0);
    return events;
}

void process_tree_init(struct process_tree *tree)
{
    static uint64_t number;

    if (spare_count) {
        *tree = spares[--spare_count];
        return;
    }
    *tree = (struct process_tree){0};
    snprintf(tree->group, sizeof(tree->group), CGROUP_JOBS "/%s-%" PRIu64, table_epoch(), ++number);
    if (cgroup_make(tree->group, IGNORE_ERROR) == 0)
        return;
    *tree->group = '\0';
    snprintf(tree->mark, sizeof(tree->mark), PROCESS_TREE_MARK_NAME "=%s.%" PRIu64, table_epoch(),
             number);
}

bool process_tree_retire(struct process_tree *tree)
{
    if (!*tree->group)
        return true;
    if (cgroup_members(tree->group, NULL, 0) > 0)
        return false;

    if (!tree->killed && spare_count < SPARE_GROUPS_MAX) {
        struct process_tree *spare = &spares[spare_count++];

        *spare = (struct process_tree){0};
        memcpy(spare->group, tree->group, sizeof(spare->group));
    } else if (cgroup_remove(tree->group) < 0) {
        return false;
    }
    *tree->group = '\0';
    return true;
}

void process_tree_free(struct process_tree *tree)
{
    buf_free(&tree->seen);
    if (process_tree_retire(tree))
        return;

    AUTO_BUF struct buf older = TAKE_VALUE(leftovers, (struct buf){0});
    for (struct slice rest = buf_slice(&older), group; slice_split(&rest, '\0', &group);)
        if (cgroup_remove(group.data) < 0)
            buf_printf(&leftovers, "%s%c", group.data, '\0');
    buf_printf(&leftovers, "%s%c", tree->group, '\0');
}

static bool is_marked(const struct process_tree *tree, pid_t pid)
{
    AUTO_BUF struct buf environment = BUF_LIMITED(ENVIRONMENT_READ_MAX);

    return procfs_read(pid, "environ", &environment) &&
           slice_is(procfs_variable(buf_slice(&environment), PROCESS_TREE_MARK_NAME),
                    tree->mark + strlen(PROCESS_TREE_MARK_NAME "="));
}

static bool is_known(const struct process_tree *tree, const struct procfs_stat *process)
{
    const struct procfs_stat *seen = (const void *)tree->seen.data;

    if (tree->leader && (process->pid == tree->leader || process->session == tree->leader))
        return true;
    for (size_t i = 0; i < tree->seen.len / sizeof(*seen); i++)
        if (seen[i].pid == process->pid && seen[i].started == process->started)
            return true;
    return is_marked(tree, process->pid);
}

static void move_to(struct procfs_stat *all, size_t from, size_t to)
{
    struct procfs_stat moved = all[from];

    all[from] = all[to];
    all[to] = moved;
}

/* Replaces `seen` with the members that live now. */
static size_t search_processes(struct process_tree *tree)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, PROCESSES_MAX, sizeof(*pids));
    size_t listed = *tree->mark ? procfs_list("/proc", pids, PROCESSES_MAX) : 0;
    AUTO_FREE struct procfs_stat *all = xcalloc(listed + 1, sizeof(*all));
    size_t count = 0, members = 0;
    struct procfs_stat agent = {0};

    procfs_stat(getpid(), &agent);
    for (size_t i = 0; i < listed; i++) {
        struct procfs_stat *process = &all[count];

        if (!procfs_stat(pids[i], process) || process->state == 'Z' ||
            process->started < agent.started || process->pid == agent.pid)
            continue;
        if (is_known(tree, process))
            move_to(all, count, members++);
        count++;
    }
    for (size_t parent = 0; parent < members; parent++)
        for (size_t i = members; i < count; i++)
            if (all[i].parent == all[parent].pid)
                move_to(all, i, members++);

    buf_clear(&tree->seen);
    buf_append(&tree->seen, SLICE(all, members * sizeof(*all)));
    return tree->seen.len / sizeof(*all);
}

static pid_t seen_pid(const struct process_tree *tree, size_t index)
{
    return ((const struct procfs_stat *)(const void *)tree->seen.data)[index].pid;
}

size_t process_tree_members(struct process_tree *tree, pid_t *pids, size_t max)
{
    if (*tree->group) {
        int count = cgroup_members(tree->group, pids, max);
        return count < 0 ? 0 : MIN((size_t)count, max);
    }

    size_t count = search_processes(tree);
    for (size_t i = 0; i < count && i < max; i++)
        pids[i] = seen_pid(tree, i);
    return MIN(count, max);
}

size_t process_tree_signal(struct process_tree *tree, int signal)
{
    tree->killed = tree->killed || signal == SIGKILL;
    if (*tree->group) {
        int count = cgroup_signal(tree->group, signal);

        /* It may have moved itself to another group, or have failed to join this one. */
        if (tree->leader && (signal == SIGKILL || count <= 0))
            kill(tree->leader, signal);
        return count < 0 ? 0 : (size_t)count;
    }

    /* The subreaper is frozen and dies last, so that it inherits whatever is forked meanwhile. */
    if (signal == SIGKILL && tree->leader)
        kill(tree->leader, SIGSTOP);
    size_t count = search_processes(tree);
    for (size_t i = 0; i < count; i++)
        if (signal != SIGKILL || count == 1 || seen_pid(tree, i) != tree->leader)
            kill(seen_pid(tree, i), signal);
    return count;
}

void process_tree_reset_events(struct process_tree *tree)
{
    tree->before = read_events(tree);
}

struct cgroup_events process_tree_events(const struct process_tree *tree)
{
    struct cgroup_events now = read_events(tree);

    return (struct cgroup_events){now.oom_kills - tree->before.oom_kills,
                                  now.refused_forks - tree->before.refused_forks};
}
