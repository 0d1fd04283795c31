#include "init/shutdown.h"

#include "init/agent.h"
#include "init/docker.h"
#include "init/link.h"
#include "init/process.h"
#include "init/service.h"
#include "init/unit.h"
#include "lib/linux/cgroup.h"

#include <signal.h>

/* The controller allows a workstation 60 s to stop, and these add up to less. */
#define SERVICES_MS 15000
#define DOCKER_MS 32000
#define JOBS_MS 5000
#define OTHERS_MS 5000
#define KILL_MS 1000

/* Jobs are the agent's children, so no signal tells init of their end. */
#define JOBS_RECHECK_MS 10

static bool is_childless(void)
{
    return !unit_reap();
}

static bool await_services(bool first)
{
    if (first) {
        agent_release();
        link_report_ending();
        cgroup_signal(CGROUP_JOBS, SIGTERM);
    }
    return service_wind_down();
}

static bool await_docker(UNUSED bool first)
{
    return docker_wind_down(DOCKER_MS);
}

static void wake(UNUSED struct timer *timer)
{
}

/* The agent stays meanwhile, or a job that said goodbye would die of SIGPIPE. */
static bool await_jobs(UNUSED bool first)
{
    static struct timer recheck = {.fire = wake};

    loop_set_timer(&recheck, JOBS_RECHECK_MS);
    return cgroup_members(CGROUP_JOBS, NULL, 0) <= 0;
}

static bool await_others(bool first)
{
    if (first && !is_childless()) {
        cgroup_signal(CGROUP_JOBS, SIGKILL);
        process_signal_descendants(SIGTERM, NULL);
        process_signal_descendants(SIGCONT, NULL);
    }
    return is_childless();
}

static bool await_killed(UNUSED bool first)
{
    if (!is_childless())
        process_signal_descendants(SIGKILL, NULL);
    return is_childless();
}

static const struct {
    bool (*is_done)(bool first);
    int64_t limit_ms;
} steps[] = {
    {await_services, SERVICES_MS}, {await_docker, DOCKER_MS}, {await_jobs, JOBS_MS},
    {await_others, OTHERS_MS},     {await_killed, KILL_MS},
};

static bool begun, step_begun;
static size_t step;

static void next_step(struct timer *limit)
{
    loop_cancel_timer(limit);
    step++;
    step_begun = false;
}

void shutdown_begin(void)
{
    begun = true;
}

bool shutdown_advance(void)
{
    static struct timer limit = {.fire = next_step};

    while (begun && step < ARRAY_SIZE(steps)) {
        bool first = !TAKE_VALUE(step_begun, true);

        if (first)
            loop_set_timer(&limit, steps[step].limit_ms);
        if (!steps[step].is_done(first))
            return false;
        next_step(&limit);
    }
    return begun;
}
