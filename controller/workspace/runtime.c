#include "controller/workspace/runtime.h"

#include "controller/auth/grant.h"
#include "controller/base/settings.h"
#include "controller/workspace/boundary.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/move.h"
#include "controller/workspace/storage.h"
#include "controller/workspace/systems.h"

static int save(struct workspace *workspace, enum workspace_state state, enum pending pending,
                struct error *err)
{
    if (workspace->record.state == state && !workspace->record.pending && !pending)
        return 0;

    AUTO_RECORD struct record next = record_copy(&workspace->record);
    next.state = state;
    next.pending = pending;
    if (pending == PENDING_STORAGE)
        systems_name(&next);
    next.updated_at = wall_ms();
    return workspace_update(workspace, &next, err);
}

int runtime_save_intent(struct workspace *workspace, enum workspace_state state, struct error *err)
{
    return save(workspace, state, PENDING_RUNTIME, err);
}

int runtime_save_state(struct workspace *workspace, enum workspace_state state, struct error *err)
{
    return save(workspace, state, PENDING_NOTHING, err);
}

int runtime_save_attempt(struct workspace *workspace, const struct record *next, struct error *err)
{
    AUTO_RECORD struct record noted = record_copy(&workspace->record);

    noted.pending = PENDING_RUNTIME;
    if (next->system && !streq(next->system, noted.system))
        record_set(&noted.trial_system, next->system);
    else if (next->system && !noted.image_id) /* it is about to run for the first time */
        record_set(&noted.image_id, next->image_id);
    return workspace_update(workspace, &noted, err);
}

static bool counts_as_active(const struct workspace *workspace)
{
    return workspace_is_kept(workspace) && workspace->record.kind == KIND_WORKSPACE;
}

int runtime_check_capacity(const struct workspace *starting, struct error *err)
{
    AUTO_BUF struct buf names = BUF_LIMITED(ERROR_MESSAGE_MAX / 2);
    const struct workspace *other;
    int64_t active = 0;

    if (!settings.max_active || !counts_as_active(starting))
        return 0;
    TAILQ_FOREACH(other, &workspaces, entry)
        if (other != starting && other->record.state == WORKSPACE_RUNNING &&
            counts_as_active(other))
            buf_printf(&names, "%s%s", active++ ? ", " : "", other->record.name);
    if (active < settings.max_active)
        return 0;
    /* All who wait for this start get these words, so they may reach a client that is confined. */
    return error_set(err, EBUSY,
                     "the owner allows %lld running at once (BERTH_MAX_ACTIVE); use workspace_stop "
                     "on one of: %s",
                     (long long)settings.max_active,
                     grants_confine_anyone() ? "those that workspace_list shows as running"
                                             : buf_string(&names));
}

/* Adds to an error what the runtime itself has to say. */
static int explain(const struct workspace *workspace, const struct record *record, int r,
                   struct error *err)
{
    const struct backend *backend = workspace->backend;
    AUTO_BUF struct buf words = {0};
    struct runtime runtime;

    if (!backend->explain)
        return r;
    backend->explain(record, &words);
    if (record_has_outer(record) && backend->inspect(record, &runtime, IGNORE_ERROR) == 0 &&
        runtime.refused_boundary)
        return boundary_refuse(workspace, buf_string(&words) ?: "", err);
    return words.len ? error_set(err, r, "%s; %s", err->message, buf_string(&words) ?: "") : r;
}

int runtime_start(const struct backend *backend, const struct record *record,
                  const struct rpc_progress *progress, struct error *err)
{
    int r = backend->start(record, err);

    return r == 0 && backend->await_running ? backend->await_running(record, progress, err) : r;
}

static int pin_running_image(struct workspace *workspace, struct record *next, struct error *err)
{
    const struct backend *backend = workspace->backend;
    AUTO_RECORD struct record pinned = record_copy(next ?: &workspace->record);

    if (!backend->read_image_id || !record_has_layer(&pinned) || pinned.image_id)
        return 0;
    int r = backend->read_image_id(&pinned, &pinned.image_id, err);
    if (next)
        record_set(&next->image_id, pinned.image_id);
    return r < 0 || next ? r : workspace_update(workspace, &pinned, err);
}

int runtime_open_link(struct workspace *workspace, struct record *next, struct error *err)
{
    const struct record *record = next ?: &workspace->record;

    int r = pin_running_image(workspace, next, err) ?: link_open(workspace, record, err);
    if (record->kind == KIND_WORKSPACE)
        systems_copy_images_soon();
    return r < 0 ? explain(workspace, record, r, err) : 0;
}

int runtime_prepare(struct workspace *workspace, struct error *err)
{
    const struct record *record = &workspace->record;
    AUTO_RECORD struct record next = record_copy(record);

    int r = workspace->backend->prepare(&next, err);
    if (r < 0 || (streq(next.engine_id, record->engine_id) && next.storage == record->storage &&
                  next.millicpus == record->millicpus))
        return r;
    return workspace_update(workspace, &next, err);
}

int runtime_inspect(struct workspace *workspace, struct runtime *runtime, struct error *err)
{
    int r = runtime_prepare(workspace, err)
                ?: workspace->backend->inspect(&workspace->record, runtime, err);

    workspace->ran_out_of_memory = r == 0 && runtime->ran_out_of_memory;
    return r;
}

static int make_first_storage(struct workspace *workspace, struct error *err)
{
    return save(workspace, WORKSPACE_RUNNING, PENDING_STORAGE, err)
               ?: storage_make(&workspace->record, err);
}

/* A runtime that is made again follows the settings of today, which may be stricter. */
static int renew_record(struct workspace *workspace, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    limits_renew(&next);
    int r = next.profile == workspace->record.profile ? 0 : storage_chown(&next, err);
    return r ?: workspace_update(workspace, &next, err);
}

static int reuse_storage(struct workspace *workspace, bool missing, struct error *err)
{
    int r = storage_check(&workspace->record, err);

    if (r == 0 && missing)
        r = renew_record(workspace, err);
    return r ?: runtime_save_intent(workspace, WORKSPACE_RUNNING, err);
}

static int create_runtime(struct workspace *workspace, const struct rpc_progress *progress,
                          struct error *err)
{
    const struct record *record = &workspace->record;
    AUTO_RECORD struct record next = record_copy(record);
    AUTO_PINNING struct pinning pinning = {0};

    int r = systems_begin_pinning(&pinning, err) ?: systems_prepare(&next, progress, err);
    if (r == 0 && !(streq(next.image_id, record->image_id) && streq(next.system, record->system)))
        r = workspace_update(workspace, &next, err);
    return r ?: workspace->backend->create(record, progress, err);
}

static int make_and_start(struct workspace *workspace, bool missing,
                          const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = workspace->backend;
    const struct record *record = &workspace->record;

    int r = runtime_check_capacity(workspace, err);
    if (r == 0)
        r = workspace->stage == STAGE_ESTABLISHED ? reuse_storage(workspace, missing, err)
                                                  : make_first_storage(workspace, err);
    if (r == 0 && missing)
        r = create_runtime(workspace, progress, err);
    if (r == 0)
        r = runtime_start(backend, record, progress, err)
                ?: runtime_save_state(workspace, WORKSPACE_RUNNING, err);
    if (r < 0)
        runtime_save_state(workspace, WORKSPACE_STOPPED, &(struct error){""});
    return r;
}

static const char *describe_start(const struct workspace *workspace, bool missing, bool had_system)
{
    if (workspace->stage != STAGE_ESTABLISHED)
        return "was created";
    if (!missing)
        return "was stopped and has been started; earlier jobs are gone";
    if (!had_system)
        return "had no runtime, so a new one was made; /workspace and the home folder are kept, "
               "and other files and earlier jobs are gone";
    return record_has_outer(&workspace->record)
               ? "had no runtime, so a new one was made; its files and its system are kept, and "
                 "earlier jobs are gone"
               : "had no runtime, so a new one was made, in which the owner's settings leave its "
                 "system unused; /workspace and the home folder are kept, and earlier jobs are "
                 "gone";
}

void runtime_note_start(struct workspace *workspace, const char *what)
{
    bool starved = TAKE_VALUE(workspace->ran_out_of_memory, false);

    free(workspace->notice);
    workspace->notice = xasprintf("The workspace %s %s.%s", workspace->record.name, what,
                                  starved ? " " OUT_OF_MEMORY_NOTICE : "");
}

int runtime_bring_up(struct workspace *workspace, const struct rpc_progress *progress,
                     struct error *err)
{
    struct runtime runtime = {0};

    if (workspace->link.up)
        return 0;
    int r = runtime_inspect(workspace, &runtime, err);
    bool missing = r == -ENOENT || runtime.is_over;
    if (r < 0 && !missing)
        return r;
    if (!missing && move_is_due(workspace, &runtime))
        return error_set(err, EMUSTMOVE, "its runtime is from an older Berth");

    bool had_system = record_has_layer(&workspace->record);
    r = runtime.running ? runtime_save_state(workspace, WORKSPACE_RUNNING, err)
                        : make_and_start(workspace, missing, progress, err);
    if (r == 0)
        r = runtime_open_link(workspace, NULL, err);
    if (r == 0 && !runtime.running && workspace->record.kind != KIND_ATTACHED)
        runtime_note_start(workspace, describe_start(workspace, missing, had_system));
    return r;
}

int runtime_stop(struct workspace *workspace, const struct record *record, struct error *err)
{
    if (TAKE_VALUE(workspace->link.up, false))
        FEATURES_TELL(will_stop, record);
    int r = workspace->backend->stop(record, err);
    link_close(workspace);
    return r;
}

int runtime_shut_down(struct workspace *workspace, struct error *err)
{
    int r = runtime_prepare(workspace, err) ?: runtime_stop(workspace, &workspace->record, err);

    FEATURES_TELL(stopped, workspace); /* only now can the workstation ask nothing more of them */
    return r;
}

int runtime_stop_and_save(struct workspace *workspace, struct error *err)
{
    return runtime_shut_down(workspace, err)
               ?: runtime_save_state(workspace, WORKSPACE_STOPPED, err);
}
