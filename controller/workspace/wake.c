/* One start of a workspace, shared by all who wait for it and outliving any who give up. */
#include "controller/base/background.h"
#include "controller/workspace/lifecycle.h"

#define PROGRESS_MAX 512

struct wake {
    struct fiber *fiber;
    unsigned waiters;
    bool done;
    int result;
    struct error err;
    char progress[PROGRESS_MAX];
    struct waitq changed;
};

static void relay_to_waiters(const char *message, void *context)
{
    struct wake *waking = context;

    slice_copy(slice_head(slice_of(message), PROGRESS_MAX - 1), waking->progress, PROGRESS_MAX);
    fiber_wake(&waking->changed);
}

static void wake_release(struct wake *waking)
{
    if (--waking->waiters == 0)
        free(waking);
}
DEFINE_AUTO(struct wake *, wake_release)

static void run_wake(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;
    AUTO(wake_release) struct wake *waking = workspace->waking;
    struct rpc_progress progress = {relay_to_waiters, waking};

    waking->fiber = fiber_self();
    waking->result = workspace_start(workspace, &progress, &waking->err);
    workspace->waking = NULL;
    waking->done = true;
    fiber_wake(&waking->changed);
}

int workspace_wake(struct workspace *workspace, struct mcp_request *request, struct error *err)
{
    if (workspace->link.up && !workspace->lifecycle.held && !workspace->record.cloning)
        return 0;
    if (!workspace->waking) {
        workspace->waking = NEW(struct wake);
        workspace->waking->waiters = 1;
        background_start(run_wake, workspace_ref(workspace));
    }

    AUTO(wake_release) struct wake *waking = workspace->waking;
    waking->waiters++;
    while (!waking->done) {
        int r = fiber_wait(&waking->changed);
        if (r < 0)
            return error_set(err, r, "%s is still starting, so nothing was run; call again. %s",
                             workspace->record.name, waking->progress);
        if (!waking->done)
            mcp_progress(request, "%s", waking->progress);
    }
    *err = waking->err;
    return waking->result;
}

bool workspace_abandon_clone(struct workspace *workspace)
{
    if (!workspace->record.cloning || !workspace->waking || !workspace->waking->fiber)
        return false;

    SCOPED_SHIELD();
    fiber_cancel(workspace->waking->fiber);
    workspace_wake(workspace, NULL, &(struct error){""});
    return !workspace->listed;
}

int workspace_wake_for_call(struct call *call, struct workspace **workspace, struct error *err)
{
    AUTO_WORKSPACE struct workspace *found = NULL;

    int r = workspace_of_call(call, WORKSPACE_MAKE_DEFAULT, &found, err)
                ?: workspace_wake(found, call->request, err);
    if (r < 0)
        return r;
    AUTO_FREE char *notice = TAKE_PTR(found->notice);
    if (notice)
        json_set_string(call->result, "notice", notice);
    *workspace = TAKE_PTR(found);
    return 0;
}
