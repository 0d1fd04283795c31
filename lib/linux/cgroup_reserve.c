/* What keeps init and the agent alive beside a memory hog or a fork storm. */
#include "lib/linux/cgroup.h"

#include <inttypes.h>
#include <stdio.h>

/* What the work may not take from them: an eighth of each limit, up to these. */
#define RESERVE_SHARE 8
#define RESERVE_MEMORY_MAX ((int64_t)(256 * MIB))
#define RESERVE_PIDS_MAX 128

#define NUMBER_TEXT_MAX 24

static int limit_work(enum cgroup_controller controller, const char *file, int64_t limit,
                      int64_t reserve_max, struct error *err)
{
    char text[NUMBER_TEXT_MAX];

    if (limit <= 0)
        return 0;
    snprintf(text, sizeof(text), "%" PRId64, limit - MIN(limit / RESERVE_SHARE, reserve_max));
    int r = cgroup_write(controller, CGROUP_WORK, file, text);
    return r < 0 ? error_sys(err, r, "cannot set %s of the cgroup " CGROUP_WORK, file) : 0;
}

int cgroup_limit_work(struct error *err)
{
    int64_t used, memory = 0;

    cgroup_memory(&used, &memory);
    int r = limit_work(CGROUP_MEMORY, cgroup_is_unified() ? "memory.max" : "memory.limit_in_bytes",
                       memory, RESERVE_MEMORY_MAX, err);
    if (r < 0)
        return r;
    int64_t pids = cgroup_number(CGROUP_PIDS, ".", "pids.max", NULL, 0);
    return limit_work(CGROUP_PIDS, "pids.max", pids, RESERVE_PIDS_MAX, err);
}
