#include "init/outer/cgroups.h"

#include "init/outer/ids.h"
#include "init/outer/stage.h"
#include "lib/base/fs.h"
#include "lib/linux/procfs.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define USUAL_PLACE "/sys/fs/cgroup"
#define STAGED STAGE "/cgroups"
#define OUTER "outer"
#define INSIDE "workstation"

#define TEXT_MAX (64 * KIB)
#define EVICTION_ROUNDS_MAX 100

/* Each takes a hierarchy's controllers, as /proc/self/cgroup names them. v2 has none. */
typedef int hierarchy_step(const char *controllers, struct error *err);

/* In an order that the kernel accepts. No hierarchy has them all. */
static const char *const limits[] = {
    "memory.max",        "memory.limit_in_bytes", "pids.max",    "cpu.max",
    "cpu.cfs_period_us", "cpu.cfs_quota_us",      "cpuset.cpus", "cpuset.mems",
};

/* All else in the cgroup, and so those limits, stays the host's. */
static const char *const delegated[] = {".", "cgroup.procs", "cgroup.threads", "tasks",
                                        "cgroup.subtree_control"};

/* In any other, the container may have no cgroup of its own. */
static const char *const v1_controllers[] = {
    "memory", "pids",    "cpu",     "cpuacct",    "cpuset",  "devices",
    "blkio",  "freezer", "net_cls", "perf_event", "hugetlb", "name=systemd",
};

static bool is_v2;

static bool is_used(struct slice controllers)
{
    struct slice first;

    if (!slice_split(&controllers, ',', &first))
        return is_v2;
    for (size_t i = 0; !is_v2 && i < ARRAY_SIZE(v1_controllers); i++)
        if (slice_is(first, v1_controllers[i]))
            return true;
    return false;
}

static int for_each_hierarchy(hierarchy_step *step, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(TEXT_MAX);
    struct slice names, path;

    int r = fs_read("/proc/self/cgroup", &text, err);
    is_v2 = !slice_contains(buf_slice(&text), ":memory:") &&
            !slice_contains(buf_slice(&text), ":pids:");
    for (struct slice rest = buf_slice(&text);
         r == 0 && procfs_next_cgroup(&rest, &names, &path);) {
        if (!is_used(names))
            continue;
        AUTO_FREE char *controllers = slice_to_string(names);
        r = step(controllers, err);
    }
    return r;
}

/* The path of a file in a hierarchy that is mounted in `place`, for the caller to free. */
static char *path_in(const char *place, const char *controllers, const char *file)
{
    return xasprintf("%s/%s/%s", place, skip_prefix(controllers, "name=") ?: controllers, file);
}

/* In a cgroup namespace, the top of a new mount is that namespace's own cgroup. */
static int mount_hierarchy(const char *place, const char *controllers, struct error *err)
{
    AUTO_FREE char *top = path_in(place, controllers, "");
    const char *type = *controllers ? "cgroup" : "cgroup2";

    int r = fs_mkdirs(top, 0755, err);
    if (r == 0 && mount(type, top, type, MS_NOSUID | MS_NODEV | MS_NOEXEC, controllers) < 0)
        return error_errno(err, "cannot mount %s", top);
    return r;
}

static int read_file(const char *controllers, const char *file, struct buf *text)
{
    AUTO_FREE char *path = path_in(STAGED, controllers, file);

    return fs_read(path, text, IGNORE_ERROR);
}

static int write_file(const char *controllers, const char *file, struct slice text,
                      struct error *err)
{
    AUTO_FREE char *path = path_in(STAGED, controllers, file), *string = slice_to_string(text);

    return fs_poke(path, string, err);
}

/* On v2, only a cgroup with no members can hand controllers down; and an exec may land at any time.
 */
static int hand_controllers_down(struct error *err)
{
    AUTO_BUF struct buf offered = BUF_LIMITED(TEXT_MAX), request = {0};
    struct slice word;
    int r = -EBUSY;

    read_file("", "cgroup.controllers", &offered);
    for (struct slice rest = slice_trim(buf_slice(&offered)); slice_split(&rest, ' ', &word);)
        buf_printf(&request, "+%.*s ", SLICE_ARG(word));
    mkdir(STAGED "/" OUTER, 0755);
    for (int round = 0; r == -EBUSY && round < EVICTION_ROUNDS_MAX; round++) {
        AUTO_BUF struct buf members = BUF_LIMITED(TEXT_MAX);

        read_file("", "cgroup.procs", &members);
        for (struct slice rest = buf_slice(&members); slice_split(&rest, '\n', &word);)
            write_file("", OUTER "/cgroup.procs", word, err);
        r = write_file("", "cgroup.subtree_control", buf_slice(&request), err);
    }
    return r;
}

static void copy_limits(const char *controllers)
{
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        AUTO_FREE char *copy = xasprintf(INSIDE "/%s", limits[i]);
        AUTO_BUF struct buf limit = BUF_LIMITED(TEXT_MAX);

        if (read_file(controllers, limits[i], &limit) == 0)
            write_file(controllers, copy, buf_slice(&limit), IGNORE_ERROR);
    }
}

static int delegate(const char *controllers, struct error *err)
{
    AUTO_FREE char *path = path_in(STAGED, controllers, INSIDE);

    int r = mount_hierarchy(STAGED, controllers, err);
    if (r == 0 && is_v2)
        r = hand_controllers_down(err);
    if (r < 0 || (r = fs_mkdirs(path, 0755, err)) < 0)
        return r;
    copy_limits(controllers);

    AUTO_CLOSE int group = open(path, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(delegated); i++)
        if (fchownat(group, delegated[i], IDS_FIRST, IDS_FIRST, 0) < 0 && errno != ENOENT)
            return error_errno(err, "cannot delegate %s", path);
    return 0;
}

static int take_namespace(struct error *err)
{
    return unshare(CLONE_NEWCGROUP) < 0 ? error_errno(err, "cannot make a cgroup namespace") : 0;
}

/* A privileged container may see its host's whole tree. A namespace leaves only its own part. */
int cgroups_delegate(struct error *err)
{
    return take_namespace(err) ?: for_each_hierarchy(delegate, err);
}

static const char *new_memory, *new_cpu_quota;

static int change_limits(const char *controllers, struct error *err)
{
    const char *const changes[][2] = {{INSIDE "/memory.max", new_memory},
                                      {INSIDE "/memory.limit_in_bytes", new_memory},
                                      {INSIDE "/cpu.max", new_cpu_quota},
                                      {INSIDE "/cpu.cfs_quota_us", new_cpu_quota}};

    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        int r = write_file(controllers, changes[i][0], slice_of(changes[i][1]), err);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

int cgroups_limit(const char *memory, const char *cpu_quota, struct error *err)
{
    new_memory = memory;
    new_cpu_quota = cpu_quota;
    return for_each_hierarchy(change_limits, err);
}

/* A write to cgroup.procs waits out an RCU grace period, and one to `tasks` does not. */
static int join(const char *controllers, struct error *err)
{
    return write_file(controllers, is_v2 ? INSIDE "/cgroup.procs" : INSIDE "/tasks", slice_of("0"),
                      err);
}

int cgroups_join(struct error *err)
{
    return for_each_hierarchy(join, err) ?: take_namespace(err);
}

/* A hierarchy such as "cpu,cpuacct" is also known by each of its names. */
static int mount_inside(const char *controllers, struct error *err)
{
    struct slice name;

    for (struct slice rest = slice_of(controllers); slice_split(&rest, ',', &name);) {
        AUTO_FREE char *link = xasprintf(USUAL_PLACE "/%.*s", SLICE_ARG(name));

        if (strchr(controllers, ',') && symlink(controllers, link) < 0)
            return error_errno(err, "cannot make %s", link);
    }
    return mount_hierarchy(USUAL_PLACE, controllers, err);
}

int cgroups_mount(struct error *err)
{
    if (!is_v2 && mount("tmpfs", USUAL_PLACE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return error_errno(err, "cannot mount " USUAL_PLACE);
    return for_each_hierarchy(mount_inside, err);
}
