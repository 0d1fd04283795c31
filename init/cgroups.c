#include "init/cgroups.h"

#include "lib/linux/cgroup.h"

#include <stdio.h>

#define EVICTION_ROUNDS_MAX 100
#define NUMBER_TEXT_MAX 24

/* An engine's exec lands in the root until the root has handed its controllers down. */
static void evict_root(void)
{
    AUTO_BUF struct buf members = BUF_LIMITED(MIB);
    char pid[NUMBER_TEXT_MAX];
    struct slice line;

    cgroup_read(CGROUP_PIDS, ".", "cgroup.procs", &members);
    for (struct slice rest = buf_slice(&members); slice_split(&rest, '\n', &line);)
        if (slice_copy(line, pid, sizeof(pid)))
            cgroup_write(CGROUP_PIDS, CGROUP_SYSTEM, "cgroup.procs", pid);
}

/* On v2, lets the children of `group` use `controller`. Only a group with no members can. */
static int hand_down(const char *group, struct slice controller)
{
    /* Other processes in the root are ours to move only if the cgroup is a container's. */
    bool may_evict = streq(group, ".") && (getpid() == 1 || !*cgroup_root_path());
    char request[NUMBER_TEXT_MAX];

    snprintf(request, sizeof(request), "+%.*s", SLICE_ARG(controller));
    for (int round = 0;; round++) {
        int r = cgroup_write(CGROUP_PIDS, group, "cgroup.subtree_control", request);

        if (r != -EBUSY || !may_evict || round == EVICTION_ROUNDS_MAX)
            return r;
        evict_root();
    }
}

/* Enough for a job or a service to be limited, and to be told why it died. */
static int hand_down_essentials(const char *group, struct error *err)
{
    if (!cgroup_is_unified())
        return 0;

    /* Memory goes first: "pids" is accepted while there are members, and then bars "memory". */
    int r = hand_down(group, slice_of("memory")) ?: hand_down(group, slice_of("pids"));
    if (r == -ENOENT)
        return error_set(err, r, "the memory and pids controllers are not delegated");
    return r < 0 ? error_sys(err, r, "cannot enable the controllers of the cgroup %s", group) : 0;
}

/* Nested containers may ask for any controller. One that cannot be had is Docker's to report. */
static int hand_down_all(const char *group, struct error *err)
{
    AUTO_BUF struct buf controllers = BUF_LIMITED(KIB);
    struct slice name;

    int r = hand_down_essentials(group, err);
    if (r < 0 || !cgroup_is_unified())
        return r;
    cgroup_read(CGROUP_PIDS, group, "cgroup.controllers", &controllers);
    for (struct slice rest = slice_trim(buf_slice(&controllers)); slice_split(&rest, ' ', &name);)
        hand_down(group, name);
    return 0;
}

static int make_group(const char *group, int (*delegate)(const char *, struct error *),
                      struct error *err)
{
    int r = cgroup_make(group, err);

    return r < 0 ? r : delegate(group, err);
}

static int build(struct error *err)
{
    int r = cgroup_take_root(err);

    if (r < 0 || (r = cgroup_make(CGROUP_SYSTEM, err)) < 0)
        return r;
    if ((r = cgroup_enter(CGROUP_SYSTEM)) < 0)
        return error_sys(err, r, "cannot enter the cgroup " CGROUP_SYSTEM);

    /* The agent takes CGROUP_JOBS as the sign of a whole tree, so that comes last. */
    if ((r = hand_down_all(".", err)) < 0 ||
        (r = make_group(CGROUP_WORK, hand_down_all, err)) < 0 || (r = cgroup_limit_work(err)) < 0 ||
        (r = make_group(CGROUP_DOCKER, hand_down_all, err)) < 0 ||
        (r = make_group(CGROUP_SERVICES, hand_down_essentials, err)) < 0)
        return r;
    return make_group(CGROUP_JOBS, hand_down_essentials, err);
}

int cgroups_build(struct error *err)
{
    int r = build(err);

    if (r < 0)
        cgroup_abandon(err);
    return r;
}

void cgroups_renew_jobs(void)
{
    if (cgroup_remove(CGROUP_JOBS) == -EBUSY)
        cgroup_write(CGROUP_PIDS, CGROUP_JOBS, "pids.max", "max");
    make_group(CGROUP_JOBS, hand_down_essentials, IGNORE_ERROR);
}
