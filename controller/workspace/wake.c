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
    struct wake *wake = context;

    slice_copy(slice_head(slice_of(message), PROGRESS_MAX - 1), wake->progress, PROGRESS_MAX);
    fiber_wake(&wake->changed);
}

static void wake_release(struct wake *wake)
{
    if (--wake->waiters == 0)
        free(wake);
}
DEFINE_AUTO(struct wake *, wake_release)

static void run_wake(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;
    AUTO(wake_release) struct wake *wake = workspace->wake;
    struct rpc_progress progress = {relay_to_waiters, wake};

    wake->fiber = fiber_self();
    wake->result = workspace_start(workspace, &progress, &wake->err);
    workspace->wake = NULL;
    wake->done = true;
    fiber_wake(&wake->changed);
}

int workspace_wake(struct workspace *workspace, struct mcp_request *request, struct error *err)
{
    if (workspace->backend->note_use)
        workspace->backend->note_use();
    if (workspace->link.up && !workspace->lock.held && !workspace->record.filling &&
        !workspace->record.pending)
        return 0;
    if (!workspace->wake) {
        workspace->wake = NEW(struct wake);
        workspace->wake->waiters = 1;
        background_start(run_wake, workspace_ref(workspace));
    }

    AUTO(wake_release) struct wake *wake = workspace->wake;
    wake->waiters++;
    while (!wake->done) {
        int r = fiber_wait(&wake->changed);
        if (r < 0)
            return error_set(err, r, "%s is still starting, so nothing was run; call again. %s",
                             workspace->record.name, wake->progress);
        if (!wake->done)
            mcp_progress(request, "%s", wake->progress);
    }
    *err = wake->err;
    return wake->result;
}

bool workspace_abandon_filling(struct workspace *workspace)
{
    if (!workspace->record.filling || !workspace->wake || !workspace->wake->fiber)
        return false;

    SCOPED_SHIELD();
    fiber_cancel(workspace->wake->fiber);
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
