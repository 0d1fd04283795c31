#include "controller/workspace/lifecycle.h"

#include "controller/background.h"
#include "controller/gateway/attachment.h"
#include "controller/git/clone.h"
#include "controller/git/mirror.h"
#include "controller/ports/exposed.h"
#include "controller/settings.h"
#include "controller/workspace/ceilings.h"
#include "controller/workspace/reconcile.h"
#include "lib/log.h"

/* Also what keeps an agent that dies at every connection from making the controller spin. */
#define REJOIN_PAUSE_MS 1000

#define AUTO_LOCKED AUTO(fiber_unlock) struct fiber_lock *

static void settle(struct workspace *workspace);

static int lock(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    int r = fiber_lock(&workspace->lifecycle);

    if (r < 0)
        return error_sys(err, r, "%s is busy starting or stopping", workspace->record.name);
    *held = &workspace->lifecycle;
    if (workspace->record.unsettled && workspace->listed)
        settle(workspace);
    if (workspace->record.state == WORKSPACE_DESTROYED || !workspace->listed)
        return error_set(err, ENOENT, "%s has been destroyed", workspace->record.name);
    return 0;
}

static int save(struct workspace *workspace, int64_t state, bool unsettled, struct error *err)
{
    struct record *record = &workspace->record;
    int64_t previous = record->state, was_unsettled = record->unsettled;

    if (previous == state && was_unsettled == unsettled)
        return 0;
    record->state = state;
    record->unsettled = unsettled;
    record->updated_at = wall_ms();
    int r = record_save(record, err);
    if (r < 0) {
        record->state = previous;
        record->unsettled = was_unsettled;
    }
    return r;
}

/* What the runtime is to become, recorded before it is touched; and then, what it has become. */
static int save_intent(struct workspace *workspace, int64_t state, struct error *err)
{
    return save(workspace, state, true, err);
}

static int save_state(struct workspace *workspace, int64_t state, struct error *err)
{
    return save(workspace, state, false, err);
}

static int check_capacity(const struct workspace *starting, struct error *err)
{
    AUTO_BUF struct buf names = BUF_LIMITED(ERROR_MESSAGE_MAX / 2);
    const struct workspace *other;
    int64_t active = 0;

    if (!settings.max_active || !workspace_is_kept(starting) || starting->record.endpoint)
        return 0;
    TAILQ_FOREACH(other, &workspaces, entry)
        if (other != starting && other->record.state == WORKSPACE_RUNNING &&
            workspace_is_kept(other) && !other->record.endpoint)
            buf_printf(&names, "%s%s", active++ ? ", " : "", other->record.name);
    if (active < settings.max_active)
        return 0;
    return error_set(err, EBUSY,
                     "the owner allows %lld running at once (BERTH_MAX_ACTIVE); use workspace_stop "
                     "on one of: %s",
                     (long long)settings.max_active, buf_string(&names));
}

static int start(const struct backend *backend, const struct record *record,
                 const struct rpc_progress *progress, struct error *err)
{
    int r = backend->start(record, err);

    return r == 0 && backend->await_running ? backend->await_running(record, progress, err) : r;
}

static int open_link(struct workspace *workspace, const struct record *record, struct error *err)
{
    AUTO_BUF struct buf reason = {0};

    int r = link_open(workspace, record, err);
    if (r < 0 && workspace->backend->explain)
        workspace->backend->explain(record, &reason);
    if (reason.len)
        return error_set(err, r, "%s; %s", err->message, buf_string(&reason) ?: "");
    return r;
}

static int inspect(struct workspace *workspace, struct runtime *runtime, struct error *err)
{
    const struct backend *backend = workspace->backend;

    return backend->prepare(&workspace->record, err)
               ?: backend->inspect(&workspace->record, runtime, err);
}

static int start_runtime(struct workspace *workspace, bool missing,
                         const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = workspace->backend;
    struct record *record = &workspace->record;

    if (missing && !workspace->untried)
        ceilings_renew(record);
    int r = check_capacity(workspace, err) ?: save_intent(workspace, WORKSPACE_RUNNING, err);
    workspace->begun |= r == 0;
    if (r == 0 && missing)
        r = backend->create(record, progress, err);
    if (r == 0)
        r = start(backend, record, progress, err) ?: save_state(workspace, WORKSPACE_RUNNING, err);
    if (r < 0)
        save_state(workspace, WORKSPACE_STOPPED, &(struct error){""});
    return r;
}

static void note_start(struct workspace *workspace, bool missing)
{
    const char *what = workspace->untried ? "was created"
                       : missing ? "had no runtime, so a new one was made; its files are kept"
                                 : "was stopped and has been started; earlier jobs are gone";

    free(workspace->notice);
    workspace->notice = xasprintf("The workspace %s %s.", workspace->record.name, what);
}

static int bring_up(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    struct runtime runtime = {0};

    if (workspace->link.up)
        return 0;
    int r = inspect(workspace, &runtime, err);
    bool missing = r == -ENOENT;
    if (r < 0 && !missing)
        return r;

    r = runtime.running ? save_state(workspace, WORKSPACE_RUNNING, err)
                        : start_runtime(workspace, missing, progress, err);
    if (r == 0)
        r = open_link(workspace, &workspace->record, err);
    if (r == 0 && !runtime.running && !workspace->record.endpoint)
        note_start(workspace, missing);
    return r;
}

/*
 * Nothing of the user's can be in a workspace that never came up. If what was made for it cannot be
 * deleted now, it stays as a destroyed one, for prune.
 */
static void forget_untried(struct workspace *workspace)
{
    struct record *record = &workspace->record;
    struct error ignored;
    SCOPED_SHIELD();

    record->state = WORKSPACE_DESTROYED;
    mirrors_erase(record->id, NULL, &ignored);
    bool erased = !workspace->begun || (reconcile_remove(record, &ignored)
                                            ?: workspace->backend->erase(record, &ignored)) == 0;
    if (erased || record_is_sandbox(record)) {
        workspace_unlist(workspace);
        record_delete(record, &ignored);
    } else {
        record_save(record, &ignored);
    }
}

int workspace_start(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock(workspace, &held, err);
    if (r == 0 && workspace->untried)
        r = attachments_seed(&workspace->record, err);
    r = r ?: clone_download(workspace, progress, err);
    r = r ?: bring_up(workspace, progress, err) ?: clone_check_out(workspace, progress, err);
    if (r < 0)
        r = error_wrap(err, r, "cannot start %s", workspace->record.name);
    if (held && TAKE_VALUE(workspace->untried, false) && r < 0)
        forget_untried(workspace);
    return r;
}

int workspace_lock_running(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    return lock(workspace, held, err) ?: bring_up(workspace, NULL, err);
}

int workspace_join(struct workspace *workspace, struct error *err)
{
    struct runtime runtime = {0};
    AUTO_LOCKED held = NULL;

    int r = lock(workspace, &held, err);
    if (r < 0 || workspace->link.up)
        return r;
    if (!workspace->untried && (r = inspect(workspace, &runtime, err)) < 0 && r != -ENOENT)
        return r;
    r = save_state(workspace, runtime.running ? WORKSPACE_RUNNING : WORKSPACE_STOPPED, err);
    if (r < 0 || !runtime.running)
        return r ?: error_set(err, ESRCH, "%s is not running", workspace->record.name);
    return open_link(workspace, &workspace->record, err);
}

static void run_rejoin(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;
    struct error ignored; /* the next call meets the same failure, and reports it */

    if (fiber_sleep(REJOIN_PAUSE_MS) == 0)
        workspace_join(workspace, &ignored);
}

void workspace_rejoin_soon(struct workspace *workspace)
{
    background_start(run_rejoin, workspace_ref(workspace));
}

/* The link stays open meanwhile, so that calls in flight hear how their jobs ended. */
static int stop_runtime(struct workspace *workspace, const struct record *record, struct error *err)
{
    workspace->link.up = false;
    int r = workspace->backend->stop(record, err);
    link_close(workspace);
    return r;
}

static int stop_with_servers(struct workspace *workspace, struct error *err)
{
    int r = workspace->backend->prepare(&workspace->record, err)
                ?: stop_runtime(workspace, &workspace->record, err);

    attachments_rest(workspace->record.id); /* only now can the workstation not start them again */
    return r;
}

static int stop_recorded(struct workspace *workspace, struct error *err)
{
    return stop_with_servers(workspace, err) ?: save_state(workspace, WORKSPACE_STOPPED, err);
}

static int remove_runtime(struct workspace *workspace, struct error *err)
{
    return exposed_close_all(workspace, err) ?: reconcile_remove(&workspace->record, err);
}

/*
 * Makes the runtime what the record says, after a change that was cut short. Even one that is to
 * run is stopped first, since the engine may still be carrying out a stop that was asked of it.
 */
static void settle(struct workspace *workspace)
{
    struct record *record = &workspace->record;
    struct record next = {.id = record->id, .generation = record->generation + 1};
    struct error err;

    int r = workspace->backend->prepare(record, &err) ?: workspace->backend->remove(&next, &err);
    r = r ?: stop_with_servers(workspace, &err);
    if (r == 0 && record->state == WORKSPACE_RUNNING)
        r = bring_up(workspace, NULL, &err);
    else if (r == 0 && record->state == WORKSPACE_DESTROYED)
        r = remove_runtime(workspace, &err);
    if (r < 0 || save_state(workspace, record->state, &err) < 0)
        log_line("cannot finish the last change to %s: %s", record->name, err.message);
}

void workspace_settle(struct workspace *workspace)
{
    AUTO_LOCKED held = NULL;

    lock(workspace, &held, &(struct error){""});
}

int workspace_stop(struct workspace *workspace, struct error *err)
{
    AUTO_LOCKED held = NULL;

    if (record_is_sandbox(&workspace->record))
        return workspace_destroy(workspace, err);
    return lock(workspace, &held, err) ?: stop_recorded(workspace, err);
}

static struct record next_generation(const struct record *current, const struct recreation *how)
{
    struct record next = record_copy(current);

    next.generation++;
    next.state = how->keep_state ? current->state : WORKSPACE_RUNNING;
    next.unsettled = next.state == WORKSPACE_STOPPED; /* it is saved while it runs */
    next.updated_at = wall_ms();
    if (how->image)
        next.image_pinned = !streq(how->image, settings.image);
    if (how->image || !next.image_pinned)
        record_set(&next.image, how->image ?: settings.image);
    if (how->move)
        record_set(&next.engine_id, NULL);
    ceilings_renew(&next);
    return next;
}

/* All that can fail slowly, such as a pull, comes before the old runtime is touched. */
static int try_generation(struct workspace *workspace, struct record *next,
                          struct mcp_request *request, struct error *err)
{
    const struct backend *backend = workspace->backend;
    const struct rpc_progress progress = {mcp_relay_progress, request};

    int r = backend->prepare(next, err) ?: check_capacity(workspace, err);
    if (r == 0)
        r = backend->remove(next, err) ?: backend->create(next, &progress, err);
    r = r ?: save_intent(workspace, workspace->record.state, err);
    if (r == 0)
        r = stop_runtime(workspace, &workspace->record, err)
                ?: start(backend, next, &progress, err);
    return r ?: open_link(workspace, next, err) ?: record_save(next, err);
}

static void put_back(struct workspace *workspace, const struct record *failed)
{
    struct error err;
    SCOPED_SHIELD();

    if (workspace->link.generation == failed->generation)
        link_close(workspace);
    if (reconcile_remove(failed, &err) < 0 ||
        (workspace->record.state == WORKSPACE_RUNNING && bring_up(workspace, NULL, &err) < 0) ||
        save_state(workspace, workspace->record.state, &err) < 0)
        log_line("cannot put the old runtime of %s back: %s", workspace->record.name, err.message);
}

int workspace_recreate(struct workspace *workspace, const struct recreation *how,
                       struct mcp_request *request, struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock(workspace, &held, err);
    if (r < 0)
        return r;

    AUTO_RECORD struct record next = next_generation(&workspace->record, how);
    r = try_generation(workspace, &next, request, err);
    if (r < 0) {
        put_back(workspace, &next);
        return error_wrap(err, r, "%s keeps its old runtime, because the new one failed",
                          workspace->record.name);
    }

    AUTO_RECORD struct record old = record_copy(&workspace->record);
    record_assign(&workspace->record, &next);
    r = reconcile_remove(&old, err);
    return r == 0 && next.state == WORKSPACE_STOPPED ? stop_recorded(workspace, err) : r;
}

int workspace_destroy(struct workspace *workspace, struct error *err)
{
    AUTO_LOCKED held = NULL;

    if (workspace_abandon_clone(workspace))
        return 0;
    int r = lock(workspace, &held, err);
    if (r < 0)
        return r;
    if (record_is_sandbox(&workspace->record)) {
        workspace_unlist(workspace);
        return remove_runtime(workspace, err);
    }
    r = workspace->backend->prepare(&workspace->record, err)
            ?: save_intent(workspace, WORKSPACE_DESTROYED, err);
    if (r < 0)
        return r;
    stop_with_servers(workspace, err); /* if that fails, the removal ends it less gently */
    return remove_runtime(workspace, err) ?: save_state(workspace, WORKSPACE_DESTROYED, err);
}

static int lock_destroyed(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    int r = lock(workspace, held, err);

    if (!*held)
        return r;
    if (workspace->record.state != WORKSPACE_DESTROYED || !workspace->listed)
        return error_set(err, EBUSY, "%s has just been restored or pruned", workspace->record.name);
    return 0;
}

int workspace_restore(struct workspace *workspace, const char *name, struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock_destroyed(workspace, &held, err);
    name = name ?: workspace->record.name;
    if (r < 0 ||
        (r = workspace_check_name(name, err) ?: workspace_check_name_is_free(name, err)) < 0)
        return r;
    record_set(&workspace->record.name, name);
    return save_state(workspace, WORKSPACE_STOPPED, err);
}

int workspace_erase(struct workspace *workspace, struct error *err)
{
    const struct backend *backend = workspace->backend;
    struct record *record = &workspace->record;
    AUTO_LOCKED held = NULL;

    int r = lock_destroyed(workspace, &held, err) ?: backend->prepare(record, err);
    r = r ?: mirrors_erase(record->id, NULL, err);
    if (r == 0)
        r = backend->remove(record, err) ?: backend->erase(record, err) ?: record_delete(record, err);
    if (r == 0)
        workspace_unlist(workspace);
    return r;
}
