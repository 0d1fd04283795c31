#include "controller/workspace/reconcile.h"

#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/systems.h"
#include "lib/base/log.h"

#define JOINS_AT_ONCE 8
#define FIRST_RETRY_MS 1000
#define LAST_RETRY_MS ((int64_t)24 * 60 * 60 * 1000)
#define SECOND_SWEEP_MS (10 * 1000)

static int remove_if_stray(const struct backend *backend, const struct record *stray,
                           struct error *err)
{
    struct workspace *found = workspace_find(stray->id);
    AUTO_WORKSPACE struct workspace *owner = found ? workspace_ref(found) : NULL;

    if (!owner)
        return backend->remove(stray, err);

    /* Calls are being served already, and one of them may be trying this very generation. */
    int r = fiber_lock(&owner->lock);
    if (r < 0)
        return error_sys(err, r, "%s is busy", owner->record.name);
    r = owner->record.generation == stray->generation ? 0 : backend->remove(stray, err);
    fiber_unlock(&owner->lock);
    return r;
}

static void keep_removing(void *argument)
{
    AUTO_FREE struct record *given = argument;
    AUTO_RECORD struct record stray = *given;

    for (int64_t pause = FIRST_RETRY_MS; pause <= LAST_RETRY_MS && fiber_sleep(pause) == 0;
         pause *= 2)
        if (remove_if_stray(backend_named(stray.backend), &stray, &(struct error){""}) == 0)
            return;
}

int reconcile_remove(const struct record *record, struct error *err)
{
    int r = backend_named(record->backend)->remove(record, err);

    if (r < 0) {
        struct record *copy = NEW(struct record);

        *copy = record_copy(record);
        background_start(keep_removing, copy);
    }
    return r;
}

static void sweep(void)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_FREE struct runtime *runtimes = NULL;
    struct error err;
    size_t count = 0;

    if (backend->list(&runtimes, &count, &err) < 0)
        log_line("%s", err.message);
    else if (backend->tidy)
        backend->tidy(runtimes, count);
    for (struct runtime *each = runtimes; count--; each++) {
        struct record stray = {.id = each->workspace_id, .generation = each->generation};

        if (each->inherited && remove_if_stray(backend, &stray, &err) < 0)
            log_line("cannot remove a runtime that was left behind: %s", err.message);
    }
}

static void join(void *argument)
{
    struct workspace *workspace = argument;
    struct error ignored; /* the next call meets the same failure, and reports it */

    if (workspace->record.filling)
        workspace_wake(workspace, NULL, &ignored);
    else
        workspace_join(workspace, &ignored);
}

static void take_up_workspaces(void)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    AUTO_GROUP struct fiber_group joins = {0};

    /* Before the sweep, which would kill a runtime that is being destroyed in good order. */
    for (size_t i = 0; all[i]; i++)
        if (all[i]->record.pending)
            workspace_finish_pending(all[i]);
    sweep();

    for (size_t i = 0; all[i] && fiber_group_wait(&joins, JOINS_AT_ONCE - 1) == 0; i++)
        if (all[i]->record.state == WORKSPACE_RUNNING || all[i]->record.filling)
            fiber_start(&joins, join, all[i]);
    fiber_group_wait(&joins, 0);
}

void reconcile_runtimes(UNUSED void *unused)
{
    take_up_workspaces();
    systems_copy_images_soon();

    /* The engine may have been making something for the last controller when it died. */
    if (fiber_sleep(SECOND_SWEEP_MS) == 0)
        sweep();
}
