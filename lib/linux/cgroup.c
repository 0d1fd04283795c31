#include "lib/linux/cgroup.h"

#include "lib/base/fs.h"
#include "lib/linux/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CONTROL_FILE_MAX (4 * MIB)
#define GROUP_DEPTH_MAX 16

static const char *const controller_names[] = {"memory", "pids", "cpu"};

static struct {
    bool searched, usable, unified;
    int roots[CGROUP_CONTROLLERS]; /* -1 where missing; v2 uses only the first */
    char path[CGROUP_PATH_MAX];
    char why_unusable[CGROUP_PATH_MAX];
} tree = {.roots = {-1, -1, -1}};

static bool list_has(struct slice list, char separator, const char *name)
{
    struct slice item;

    while (slice_split(&list, separator, &item))
        if (slice_is(item, name))
            return true;
    return false;
}

/* This process's cgroup in the hierarchy of `controller`; NULL stands for v2. */
static struct slice own_path(struct slice memberships, const char *controller)
{
    struct slice controllers, path;

    while (procfs_next_cgroup(&memberships, &controllers, &path))
        if (controller ? list_has(controllers, ',', controller) : !controllers.len)
            return path;
    return SLICE_NONE;
}

static bool has_member(const char *folder, pid_t pid)
{
    AUTO_BUF struct buf text = BUF_LIMITED(CONTROL_FILE_MAX);
    char path[PATH_MAX], number[sizeof("-2147483648")];

    snprintf(path, sizeof(path), "%s/cgroup.procs", folder);
    snprintf(number, sizeof(number), "%d", pid);
    return fs_read(path, &text, IGNORE_ERROR) == 0 && list_has(buf_slice(&text), '\n', number);
}

/*
 * A container's mount may show its hierarchy from any level down. So this tries ever shorter tails
 * of `own` until one holds this process, and opens that, or its parent if it is a CGROUP_SYSTEM.
 */
static int open_root(const char *mount, struct slice own, bool remember, bool *in_system)
{
    char folder[CGROUP_PATH_MAX];

    if (slice_is(own, "/"))
        own.len = 0;
    for (size_t start = 0; own.data && start <= own.len; start++) {
        struct slice tail = slice_skip(own, start);
        if (tail.len && tail.data[0] != '/')
            continue;
        snprintf(folder, sizeof(folder), "%s%.*s", mount, (int)tail.len, tail.data);
        if (!has_member(folder, getpid()))
            continue;

        *in_system = slice_ends_with(tail, "/" CGROUP_SYSTEM);
        if (*in_system)
            *strrchr(folder, '/') = '\0';
        if (remember)
            snprintf(tree.path, sizeof(tree.path), "%s", folder + strlen(mount));
        return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return -1;
}

static int open_roots(bool *in_system, struct error *err)
{
    AUTO_BUF struct buf memberships = BUF_LIMITED(CONTROL_FILE_MAX);
    struct statfs fs;

    int r = fs_read("/proc/self/cgroup", &memberships, err);
    if (r < 0)
        return r;
    tree.unified = statfs(CGROUP_MOUNT, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;

    for (int i = tree.unified ? 0 : CGROUP_CONTROLLERS - 1; i >= 0; i--) {
        const char *controller = tree.unified ? NULL : controller_names[i];
        char mount[sizeof(CGROUP_MOUNT "/memory")] = CGROUP_MOUNT;

        if (controller)
            snprintf(mount, sizeof(mount), CGROUP_MOUNT "/%s", controller);
        tree.roots[i] = open_root(mount, own_path(buf_slice(&memberships), controller),
                                  i == CGROUP_MEMORY, in_system);
        if (tree.roots[i] < 0 && i != CGROUP_CPU)
            r = error_set(err, ENOTSUP, "%s does not show this process's cgroup", mount);
    }
    if (r == 0 && fstatfs(tree.roots[0], &fs) == 0 && (fs.f_flags & ST_RDONLY))
        return error_set(err, ENOTSUP, "cgroups are read-only in this container");
    return r;
}

static int search(bool must_be_built, struct error *err)
{
    bool in_system = false;

    tree.searched = true;
    int r = open_roots(&in_system, err);
    if (r == 0 && must_be_built &&
        !(in_system && faccessat(tree.roots[0], CGROUP_JOBS, W_OK, 0) == 0))
        r = error_set(err, ENOTSUP, "berth-init has built no cgroup tree for this process");
    tree.usable = r == 0;
    if (r < 0)
        cgroup_abandon(err);
    return r;
}

int cgroup_find(struct error *err)
{
    if (!tree.searched)
        search(true, err);
    return tree.usable ? 0 : error_set(err, ENOTSUP, "%s", tree.why_unusable);
}

int cgroup_take_root(struct error *err)
{
    return search(false, err);
}

void cgroup_abandon(const struct error *why)
{
    tree.usable = false;
    slice_copy(slice_head(slice_of(why->message), sizeof(tree.why_unusable) - 1), tree.why_unusable,
               sizeof(tree.why_unusable));
}

bool cgroup_is_unified(void)
{
    return tree.unified;
}

const char *cgroup_root_path(void)
{
    return tree.path;
}

static int open_file(enum cgroup_controller controller, const char *group, const char *file,
                     int flags)
{
    char path[CGROUP_PATH_MAX];
    int root = tree.roots[tree.unified ? 0 : controller];

    if (root < 0)
        return -ENOTSUP;
    if (snprintf(path, sizeof(path), "%s/%s", group, file) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    int fd = openat(root, path, flags | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int cgroup_read(enum cgroup_controller controller, const char *group, const char *file,
                struct buf *out)
{
    AUTO_CLOSE int fd = open_file(controller, group, file, O_RDONLY);

    return fd < 0 ? fd : fd_read_all(fd, out);
}

int cgroup_write(enum cgroup_controller controller, const char *group, const char *file,
                 const char *text)
{
    AUTO_CLOSE int fd = open_file(controller, group, file, O_WRONLY);

    return fd < 0 ? fd : fd_write_all(fd, slice_of(text));
}

int64_t cgroup_number(enum cgroup_controller controller, const char *group, const char *file,
                      const char *key, int64_t otherwise)
{
    AUTO_BUF struct buf text = BUF_LIMITED(CONTROL_FILE_MAX);

    if (cgroup_read(controller, group, file, &text) < 0)
        return otherwise;
    return procfs_number(buf_slice(&text), key, otherwise);
}

/*
 * Whether a hierarchy has `group`. For the CPU it is enough to weigh the system against all of the
 * work, and deeper groups would only slow the scheduler.
 */
static bool has_group(int controller, const char *group)
{
    return tree.roots[controller] >= 0 &&
           !(controller == CGROUP_CPU && skip_prefix(group, CGROUP_WORK "/"));
}

int cgroup_make(const char *group, struct error *err)
{
    int r = cgroup_find(err);

    for (int i = 0; r == 0 && i < CGROUP_CONTROLLERS; i++)
        if (has_group(i, group) && mkdirat(tree.roots[i], group, 0755) < 0 && errno != EEXIST)
            r = error_errno(err, "cannot make the cgroup %s", group);
    return r;
}

/* Visits the groups below `group`, deepest first, and then `group`, whose result it returns. */
typedef int group_visitor(int controller, const char *group, void *context);

static int walk(int controller, const char *group, int depth, group_visitor *visit, void *context)
{
    struct stat st;

    /* A folder has two links, and one more for each folder in it. */
    if (depth < GROUP_DEPTH_MAX && fstatat(tree.roots[controller], group, &st, 0) == 0 &&
        st.st_nlink > 2) {
        AUTO(closedir) DIR *folder = fdopendir(open_file(controller, group, ".", O_RDONLY));
        char below[CGROUP_PATH_MAX];

        for (struct dirent *entry; folder && (entry = readdir(folder));)
            if (entry->d_type == DT_DIR && !streq(entry->d_name, ".") &&
                !streq(entry->d_name, "..") &&
                snprintf(below, sizeof(below), "%s/%s", group, entry->d_name) < (int)sizeof(below))
                walk(controller, below, depth + 1, visit, context);
    }
    return visit(controller, group, context);
}

static int remove_group(int controller, const char *group, UNUSED void *context)
{
    return unlinkat(tree.roots[controller], group, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno
                                                                                        : 0;
}

int cgroup_remove(const char *group)
{
    int r = tree.usable ? 0 : -ENOTSUP;

    for (int i = 0; r == 0 && i < CGROUP_CONTROLLERS; i++)
        if (has_group(i, group) && remove_group(i, group, NULL) < 0)
            r = walk(i, group, 0, remove_group, NULL);
    return r;
}

int cgroup_enter(const char *group)
{
    int r = tree.usable ? 0 : -ENOTSUP;

    /* Only a thread that moves itself is spared the kernel's global lock, and only v1 allows it. */
    for (int i = 0; r == 0 && i < CGROUP_CONTROLLERS; i++)
        if (tree.roots[i] >= 0)
            r = cgroup_write(i, has_group(i, group) ? group : CGROUP_WORK,
                             tree.unified ? "cgroup.procs" : "tasks", "0");
    return r;
}

int cgroup_open(const char *group)
{
    return tree.usable && tree.unified ? open_file(0, group, ".", O_PATH) : -ENOTSUP;
}

struct census {
    int signal;
    pid_t *pids;
    size_t max, count;
};

static int count_members(int controller, const char *group, void *context)
{
    AUTO_BUF struct buf text = BUF_LIMITED(CONTROL_FILE_MAX);
    struct census *census = context;
    struct slice line;
    int64_t pid;

    int r = cgroup_read(controller, group, "cgroup.procs", &text);
    for (struct slice rest = buf_slice(&text); r == 0 && slice_split(&rest, '\n', &line);) {
        if (slice_to_int(line, 1, INT_MAX, &pid) < 0)
            continue;
        if (census->signal)
            kill((pid_t)pid, census->signal);
        if (census->count < census->max)
            census->pids[census->count] = (pid_t)pid;
        census->count++;
    }
    return r;
}

static int take_census(const char *group, struct census *census)
{
    int r = tree.usable ? walk(0, group, 0, count_members, census) : -ENOTSUP;

    return r < 0 ? r : (int)census->count;
}

int cgroup_members(const char *group, pid_t *pids, size_t max)
{
    return take_census(group, &(struct census){.pids = pids, .max = max});
}

int cgroup_signal(const char *group, int signal)
{
    if (signal != SIGKILL || !tree.usable)
        return take_census(group, &(struct census){.signal = signal});

    /* Forks that were under way when the limit fell are caught by the second round. */
    cgroup_write(CGROUP_PIDS, group, "pids.max", "0");
    int count = take_census(group, &(struct census){.signal = SIGKILL});
    if (count > 0 && cgroup_write(CGROUP_PIDS, group, "cgroup.kill", "1") < 0)
        take_census(group, &(struct census){.signal = SIGKILL});
    return count;
}

int cgroup_events(const char *group, struct cgroup_events *events)
{
    if (!tree.usable)
        return -ENOTSUP;
    events->oom_kills = cgroup_number(
        CGROUP_MEMORY, group, tree.unified ? "memory.events" : "memory.oom_control", "oom_kill", 0);
    events->refused_forks = cgroup_number(CGROUP_PIDS, group, "pids.events", "max", 0);
    if (tree.unified)
        events->refused_forks += cgroup_number(CGROUP_PIDS, CGROUP_WORK, "pids.events", "max", 0);
    return 0;
}

int cgroup_memory(int64_t *used, int64_t *limit)
{
    static const struct {
        const char *used, *limit, *idle_cache;
    } names[] = {
        {"memory.usage_in_bytes", "memory.limit_in_bytes", "total_inactive_file"},
        {"memory.current", "memory.max", "inactive_file"},
    };
    struct sysinfo machine;

    cgroup_find(IGNORE_ERROR);
    if (sysinfo(&machine) < 0)
        return -errno;
    int64_t total = (int64_t)machine.totalram * machine.mem_unit;
    int64_t taken = total - (int64_t)machine.freeram * machine.mem_unit;
    int v = tree.unified;

    /* The root of a whole machine has no figures of its own. */
    taken = cgroup_number(CGROUP_MEMORY, ".", names[v].used, NULL, taken);
    taken -= cgroup_number(CGROUP_MEMORY, ".", "memory.stat", names[v].idle_cache, 0);
    int64_t allowed = cgroup_number(CGROUP_MEMORY, ".", names[v].limit, NULL, total);
    *used = MAX(taken, 0);
    *limit = MIN(allowed, total);
    return 0;
}
