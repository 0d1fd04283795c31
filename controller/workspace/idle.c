/* Stops a workstation that nobody has used for BERTH_IDLE_STOP, and in which no job runs. */
#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/status.h"
#include "lib/base/log.h"

#define HELD_RECHECK_MS 1000

/* In a fiber of its own, since stopping ends the link and, with it, the watcher. */
static void stop_idle(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;
    struct error err;

    if ((workspace->expire ?: workspace_stop)(workspace, &err) < 0)
        log_line("cannot stop %s, which is idle: %s", workspace->record.name, err.message);
    else
        log_line("stopped %s, which was idle", workspace->record.name);
}

static int64_t idle_limit(const struct workspace *workspace)
{
    return workspace->idle_ms ?: settings.idle_stop_ms;
}

/* Whoever holds it may only be looking. One who is using it sets last_used on letting go. */
static int64_t time_left(const struct workspace *workspace)
{
    int64_t left = idle_limit(workspace) - (now_ms() - workspace->last_used);

    return workspace->users > workspace->onlookers ? MAX(left, HELD_RECHECK_MS) : left;
}

/* An agent that does not answer may well be slow because of its jobs. */
static bool may_be_busy(struct workspace *workspace)
{
    struct error err;

    int running = status_running_jobs(workspace, &err);
    if (running < 0 && fiber_status() == 0)
        log_line("leaving %s running, since it may have jobs: %s", workspace->record.name,
                 err.message);
    return running != 0;
}

void idle_watch(void *argument)
{
    struct workspace *workspace = argument;

    if (!idle_limit(workspace) || workspace->record.kind == KIND_ATTACHED ||
        record_is_spare(&workspace->record))
        return;
    while (fiber_sleep(time_left(workspace)) == 0) {
        if (time_left(workspace) > 0)
            continue;
        if (may_be_busy(workspace))
            workspace->last_used = now_ms();
        else if (time_left(workspace) <= 0 && fiber_status() == 0)
            background_start(stop_idle, workspace_ref(workspace));
    }
}
