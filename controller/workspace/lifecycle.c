#include "controller/workspace/lifecycle.h"

#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/move.h"
#include "controller/workspace/reconcile.h"
#include "controller/workspace/runtime.h"
#include "controller/workspace/storage.h"
#include "controller/workspace/systems.h"
#include "lib/base/log.h"

/* Also what keeps an agent that dies at every connection from making the controller spin. */
#define REJOIN_PAUSE_MS 1000

#define AUTO_LOCKED AUTO(fiber_unlock) struct fiber_lock *

static int finish_pending(struct workspace *workspace, struct error *err);
static int bring_up(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err);

/* If a change is still pending after this, *err says why. */
static int lock_to_replace(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    int r = fiber_lock(&workspace->lock);

    if (r < 0)
        return error_sys(err, r, "%s is busy starting or stopping", workspace->record.name);
    *held = &workspace->lock;
    if (workspace->record.pending && workspace->listed && finish_pending(workspace, err) < 0)
        log_line("cannot finish the last change to %s: %s", workspace->record.name, err->message);
    if (workspace->record.state == WORKSPACE_DESTROYED || !workspace->listed)
        return error_set(err, ENOENT, "%s has been destroyed", workspace->record.name);
    return 0;
}

/* To go on would overwrite the record of what is still to be done. */
int workspace_lock(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    return lock_to_replace(workspace, held, err) ?: workspace->record.pending ? -EIO : 0;
}

/* Its runtime, its storage and its row. */
static int delete_what_was_made(struct workspace *workspace, struct error *err)
{
    const struct record *record = &workspace->record;

    if (workspace->stage == STAGE_PLANNED)
        return 0;
    int r = reconcile_remove(record, err) ?: workspace->backend->erase(record, err);
    return r < 0 || record->kind == KIND_SANDBOX ? r : record_delete(record, err);
}

static int erase(struct workspace *workspace, struct error *err)
{
    const struct record *record = &workspace->record;

    int r = delete_what_was_made(workspace, err);
    if (r < 0)
        return r;
    workspace_unlist(workspace);
    FEATURES_TELL(pruned, workspace);
    if (record->image_id)
        systems_unpin_unused();
    return 0;
}

/*
 * Nothing of the user's can be in a workspace that never came up. If what was made for it cannot be
 * deleted now, it stays as a destroyed one, for prune.
 */
static void forget_new(struct workspace *workspace)
{
    struct error ignored;
    SCOPED_SHIELD();

    runtime_save_state(workspace, WORKSPACE_DESTROYED, &ignored);
    if (erase(workspace, &ignored) < 0 && workspace->record.kind == KIND_SANDBOX)
        workspace_unlist(workspace);
}

void workspace_discard(struct workspace *workspace)
{
    SCOPED_SHIELD();

    fiber_lock(&workspace->lock);
    link_close(workspace);
    if (workspace->listed)
        forget_new(workspace);
    fiber_unlock(&workspace->lock);
}

int workspace_start_over(struct workspace *workspace, const struct record *planned,
                         struct error *err)
{
    SCOPED_SHIELD();

    link_close(workspace);
    int r = delete_what_was_made(workspace, err);
    if (r < 0) {
        workspace_unlist(workspace);
        return r;
    }
    workspace->stage = STAGE_PLANNED;
    r = workspace_update(workspace, planned, err);
    systems_unpin_unused();
    return r;
}

static int end_filling(struct workspace *workspace, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    return TAKE_VALUE(next.filling, false) ? workspace_update(workspace, &next, err) : 0;
}

static int tell_created(struct workspace *workspace, struct error *err)
{
    AUTO_JSON cJSON *arguments = TAKE_PTR(workspace->arguments);

    /* They hear of a spare when it is taken. */
    if (workspace->stage != STAGE_PLANNED || record_is_spare(&workspace->record))
        return 0;
    return FEATURES_ASK(created, workspace, arguments, err);
}

int workspace_start(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = workspace_lock(workspace, &held, err) ?: tell_created(workspace, err);
    r = r ?: FEATURES_ASK(starting, workspace, progress, err);
    r = r ?: bring_up(workspace, progress, err);
    r = r ?: FEATURES_ASK(started, workspace, progress, err);
    r = r ?: end_filling(workspace, err);
    if (r < 0)
        r = error_wrap(err, r, "cannot start %s", workspace->record.name);
    if (held && r < 0 && workspace->stage != STAGE_ESTABLISHED)
        forget_new(workspace);
    if (held)
        workspace->stage = STAGE_ESTABLISHED;
    return r;
}

int workspace_adopt(struct workspace *workspace,
                    int (*ready_files)(const struct record *, const void *, struct error *),
                    const void *context, struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = workspace_lock(workspace, &held, err) ?: runtime_prepare(workspace, err);
    r = r ?: ready_files(&workspace->record, context, err) ?: tell_created(workspace, err);
    workspace->stage = STAGE_ESTABLISHED; /* it has files, whatever becomes of its first start */
    if (r < 0 || (r = workspace_update(workspace, &workspace->record, err)) < 0)
        workspace_unlist(workspace);
    return r;
}

int workspace_lock_running(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    return workspace_lock(workspace, held, err) ?: bring_up(workspace, NULL, err);
}

int workspace_join(struct workspace *workspace, struct error *err)
{
    struct runtime runtime = {0};
    AUTO_LOCKED held = NULL;

    int r = workspace_lock(workspace, &held, err);
    if (r < 0 || workspace->link.up)
        return r;
    if (workspace->stage != STAGE_PLANNED && (r = runtime_inspect(workspace, &runtime, err)) < 0 &&
        r != -ENOENT)
        return r;
    r = runtime_save_state(workspace, runtime.running ? WORKSPACE_RUNNING : WORKSPACE_STOPPED, err);
    if (r < 0 || !runtime.running)
        return r ?: error_set(err, ESRCH, "%s is not running", workspace->record.name);
    return runtime_open_link(workspace, NULL, err);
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

static int remove_runtime(struct workspace *workspace, struct error *err)
{
    int told = FEATURES_ASK(destroyed, workspace, err);

    return reconcile_remove(&workspace->record, err) ?: told;
}

/* After a recreation that may have given them to another profile's user. */
static void take_files_back(const struct record *record)
{
    struct error err;

    if ((storage_check(record, &err) ?: storage_chown(record, &err)) < 0)
        log_line("%s: %s", record->name, err.message);
}

/*
 * Makes the runtime what the record says, after a change that was cut short. Even one that is to
 * run is stopped first, since the engine may still be carrying out a stop that was asked of it.
 */
static int finish_pending(struct workspace *workspace, struct error *err)
{
    const struct record *record = &workspace->record;
    struct record next = {
        .id = record->id, .backend = record->backend, .generation = record->generation + 1};

    int r = runtime_prepare(workspace, err) ?: reconcile_remove(&next, err);
    r = r ?: runtime_shut_down(workspace, err);
    if (r == 0)
        systems_erase_trial(workspace);
    if (r == 0 && !record_has_layer(record) && workspace->backend->save_system)
        systems_unpin_unused(); /* its system may have been saved for nothing */
    if (r == 0 && record->pending == PENDING_STORAGE)
        r = storage_make(record, err);
    else if (r == 0 && record->profile == PROFILE_HARDENED && record->state != WORKSPACE_DESTROYED)
        take_files_back(record); /* a change of profile may have been under way */
    if (r == 0 && record->state == WORKSPACE_RUNNING)
        r = bring_up(workspace, NULL, err);
    else if (r == 0 && record->state == WORKSPACE_DESTROYED)
        r = remove_runtime(workspace, err);
    return r ?: runtime_save_state(workspace, record->state, err);
}

void workspace_finish_pending(struct workspace *workspace)
{
    AUTO_LOCKED held = NULL;

    workspace_lock(workspace, &held, &(struct error){""});
}

int workspace_stop(struct workspace *workspace, struct error *err)
{
    AUTO_LOCKED held = NULL;

    if (workspace->record.kind == KIND_SANDBOX)
        return workspace_destroy(workspace, err);
    return workspace_lock(workspace, &held, err) ?: runtime_stop_and_save(workspace, err);
}

static void start_afresh(struct record *next, const char *image)
{
    systems_set_aside(next);
    if (image)
        next->image_pinned = !streq(image, settings.image);
    if (image || !next->image_pinned)
        record_set(&next->image, image ?: settings.image);
}

static struct record next_generation(const struct record *current, const struct recreation *how)
{
    struct record next = record_copy(current);

    next.generation++;
    next.state = how->keep_state ? current->state : WORKSPACE_RUNNING;
    /* It is saved while it runs. */
    next.pending = next.state == WORKSPACE_STOPPED ? PENDING_RUNTIME : PENDING_NOTHING;
    next.updated_at = wall_ms();
    if (!how->keep_system)
        start_afresh(&next, how->image);
    next.profile = record_choice(profile_names, how->profile, next.profile);
    next.network = record_choice(network_names, how->network, next.network);
    if (how->move)
        record_set(&next.engine_id, NULL);
    limits_renew(&next);
    return next;
}

static int ready_storage(struct workspace *workspace, struct record *record, bool make_missing,
                         struct error *err)
{
    int r = 0;

    if (make_missing) {
        r = workspace->backend->prepare(record, err) ?: storage_forget_lost_systems(record, err);
        r = r ?: storage_make(record, err);
    }
    return r ?: storage_check(record, err);
}

/* All that can fail slowly, such as a pull, comes before the old runtime is touched. */
static int try_generation(struct workspace *workspace, struct record *next,
                          const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = workspace->backend;

    int r = systems_prepare(next, progress, err);
    r = r ?: backend->create(next, progress, err) ?: runtime_save_attempt(workspace, next, err);
    r = r ?: runtime_stop(workspace, &workspace->record, err);

    /* Only now, since the old runtime wrote files to the last. */
    if (r == 0 &&
        (next->profile == PROFILE_HARDENED || workspace->record.profile == PROFILE_HARDENED))
        r = storage_chown(next, err);
    r = r ?: runtime_start(backend, next, progress, err);
    return r ?: runtime_open_link(workspace, next, err) ?: workspace_update(workspace, next, err);
}

static bool changes_user(const struct record *before, const struct record *after)
{
    return (before->profile == PROFILE_HARDENED) != (after->profile == PROFILE_HARDENED);
}

/* Returns what has become of the workspace, in words. */
static const char *put_back(struct workspace *workspace, const struct record *failed)
{
    const struct record *record = &workspace->record;
    bool was_stopped = record->pending;
    struct error err;
    SCOPED_SHIELD();

    if (workspace->link.generation == failed->generation)
        link_close(workspace);
    int r = reconcile_remove(failed, &err);
    if (r == 0)
        systems_erase_trial(workspace);
    if (r == 0 && was_stopped && !workspace->link.up && changes_user(record, failed))
        take_files_back(record);
    if (r == 0 && record->state == WORKSPACE_RUNNING)
        r = runtime_bring_up(workspace, NULL, &err);
    if (r == -EMUSTMOVE && runtime_stop_and_save(workspace, &err) == 0)
        return "keeps its old runtime, which is stopped";
    if (r < 0 || runtime_save_state(workspace, record->state, &err) < 0) {
        log_line("cannot put the old runtime of %s back: %s", record->name, err.message);
        return "keeps its old runtime, which may not be running (see workspace_status)";
    }
    return was_stopped && workspace->backend->stop_discards_system &&
                   record->profile != PROFILE_HARDENED && !record_has_outer(record)
               ? "has a fresh system of its old image"
               : "keeps its old runtime";
}

/* Of these sentences either may be NULL. */
static void set_notice(struct workspace *workspace, const char *first, const char *second)
{
    char *both = first && second ? xasprintf("%s %s", first, second) : xstrdup(first ?: second);

    free(workspace->notice);
    workspace->notice = both;
}

static int replace_runtime(struct workspace *workspace, const struct recreation *how,
                           const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = workspace->backend;
    AUTO_RECORD struct record old = record_copy(&workspace->record);
    AUTO_RECORD struct record next = next_generation(&workspace->record, how);
    AUTO_PINNING struct pinning pinning = {0};
    AUTO_BUF struct buf on_saving = {0};

    int r = ready_storage(workspace, &next, how->make_missing, err)
                ?: systems_begin_pinning(&pinning, err);
    if (r < 0)
        return r;

    r = backend->prepare(&next, err) ?: runtime_check_capacity(workspace, err);
    r = r ?: backend->remove(&next, err);
    if (r == 0 && how->keep_system)
        r = move_save_system(workspace, &next, progress, &on_saving, err);
    r = r ?: try_generation(workspace, &next, progress, err);
    if (!streq(next.image_id, old.image_id) || (r < 0 && how->keep_system))
        systems_unpin_unused(); /* once this pinning has ended, and the other runtime is gone */
    if (r < 0) {
        const char *outcome = put_back(workspace, &next);

        return error_wrap(err, r, "%s %s, because the new one failed", workspace->record.name,
                          outcome);
    }

    AUTO_FREE char *change = systems_describe_change(&old, &next, how->keep_system);
    set_notice(workspace, change, on_saving.len ? buf_string(&on_saving) : NULL);
    r = reconcile_remove(&old, err);
    return (next.state == WORKSPACE_STOPPED ? runtime_stop_and_save(workspace, err) : 0) ?: r;
}

int workspace_recreate(struct workspace *workspace, const struct recreation *how,
                       struct mcp_request *request, struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock_to_replace(workspace, &held, err);
    if (r < 0 || workspace->stage == STAGE_PLANNED)
        return r ?: error_set(err, ESRCH, "%s has never been started", workspace->record.name);
    return replace_runtime(workspace, how, &(struct rpc_progress){mcp_relay_progress, request},
                           err);
}

static int bring_up(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    int r = runtime_bring_up(workspace, progress, err);
    if (r != -EMUSTMOVE)
        return r;

    r = runtime_save_state(workspace, WORKSPACE_STOPPED, err)
            ?: replace_runtime(workspace, &(struct recreation){.keep_system = true}, progress, err);
    if (!workspace->link.up)
        return r;

    /* If only the old one's removal has failed, that is tried again in the background. */
    AUTO_FREE char *moved = xasprintf(
        "The workspace %s was stopped and has been started, now behind Berth's boundary, which "
        "closes the local network. Its files and its system are kept; earlier jobs are gone.",
        workspace->record.name);
    set_notice(workspace, moved, workspace->notice);
    return 0;
}

int workspace_destroy(struct workspace *workspace, struct error *err)
{
    AUTO_LOCKED held = NULL;

    if (workspace_abandon_filling(workspace))
        return 0;
    int r = lock_to_replace(workspace, &held, err);
    if (r < 0)
        return r;
    if (workspace->record.kind == KIND_SANDBOX || workspace->stage == STAGE_PLANNED) {
        workspace_unlist(workspace);
        return remove_runtime(workspace, err);
    }
    r = runtime_prepare(workspace, err) ?: runtime_save_intent(workspace, WORKSPACE_DESTROYED, err);
    if (r < 0)
        return r;
    runtime_shut_down(workspace, err); /* if that fails, the removal ends it less gently */
    return remove_runtime(workspace, err)
               ?: runtime_save_state(workspace, WORKSPACE_DESTROYED, err);
}

static int lock_destroyed(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    int r = workspace_lock(workspace, held, err);

    if (!*held)
        return r;
    if (workspace->record.state != WORKSPACE_DESTROYED || !workspace->listed)
        return error_set(err, EBUSY, "%s has just been restored or pruned", workspace->record.name);
    return 0;
}

int workspace_restore(struct workspace *workspace, const char *name, bool make_missing,
                      struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock_destroyed(workspace, &held, err);
    if (r < 0)
        return r;

    AUTO_RECORD struct record restored = record_copy(&workspace->record);
    if ((r = ready_storage(workspace, &restored, make_missing, err)) < 0)
        return r;
    record_set(&restored.name, name ?: restored.name);
    restored.state = WORKSPACE_STOPPED;
    restored.pending = PENDING_NOTHING;
    restored.updated_at = wall_ms();
    r = workspace_check_name(restored.name, err)
            ?: workspace_check_name_is_free(restored.name, err);
    return r ?: workspace_update(workspace, &restored, err);
}

int workspace_erase(struct workspace *workspace, struct error *err)
{
    AUTO_LOCKED held = NULL;

    int r = lock_destroyed(workspace, &held, err) ?: runtime_prepare(workspace, err);
    return r ?: erase(workspace, err);
}
