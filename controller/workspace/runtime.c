#include "controller/workspace/runtime.h"

#include "controller/base/settings.h"
#include "controller/features/gateway/attachment.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/storage.h"

static int save(struct workspace *workspace, int64_t state, enum unsettled unsettled,
                struct error *err)
{
    struct record *record = &workspace->record;
    int64_t previous = record->state, was_unsettled = record->unsettled;

    if (previous == state && !was_unsettled && !unsettled)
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

int runtime_save_intent(struct workspace *workspace, int64_t state, struct error *err)
{
    return save(workspace, state, UNSETTLED_RUNTIME, err);
}

int runtime_save_state(struct workspace *workspace, int64_t state, struct error *err)
{
    return save(workspace, state, SETTLED, err);
}

int runtime_check_capacity(const struct workspace *starting, struct error *err)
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

int runtime_start(const struct backend *backend, const struct record *record,
                  const struct rpc_progress *progress, struct error *err)
{
    int r = backend->start(record, err);

    return r == 0 && backend->await_running ? backend->await_running(record, progress, err) : r;
}

int runtime_open_link(struct workspace *workspace, const struct record *record, struct error *err)
{
    AUTO_BUF struct buf reason = {0};

    int r = link_open(workspace, record, err);
    if (r < 0 && workspace->backend->explain)
        workspace->backend->explain(record, &reason);
    if (reason.len)
        return error_set(err, r, "%s; %s", err->message, buf_string(&reason) ?: "");
    return r;
}

int runtime_inspect(struct workspace *workspace, struct runtime *runtime, struct error *err)
{
    const struct backend *backend = workspace->backend;

    int r = backend->prepare(&workspace->record, err)
                ?: backend->inspect(&workspace->record, runtime, err);
    workspace->ran_out_of_memory = r == 0 && runtime->ran_out_of_memory;
    return r;
}

static int make_first_storage(struct workspace *workspace, struct error *err)
{
    int r = save(workspace, WORKSPACE_RUNNING, UNSETTLED_NEW, err);

    workspace->begun |= r == 0;
    return r ?: storage_make(&workspace->record, err);
}

/* A runtime that is made again follows the settings of today, which may be stricter. */
static int renew_record(struct record *record, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(record);

    limits_renew(&next);
    int r = streq(next.profile, record->profile) ? 0 : storage_chown(&next, err);
    if (r == 0)
        record_assign(record, &next);
    return r;
}

static int reuse_storage(struct workspace *workspace, bool missing, struct error *err)
{
    int r = storage_check(&workspace->record, err);

    if (r == 0 && missing)
        r = renew_record(&workspace->record, err);
    return r ?: runtime_save_intent(workspace, WORKSPACE_RUNNING, err);
}

static int make_and_start(struct workspace *workspace, bool missing,
                          const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = workspace->backend;
    struct record *record = &workspace->record;

    int r = runtime_check_capacity(workspace, err);
    if (r == 0)
        r = workspace->untried ? make_first_storage(workspace, err)
                               : reuse_storage(workspace, missing, err);
    if (r == 0 && missing)
        r = backend->create(record, progress, err);
    if (r == 0)
        r = runtime_start(backend, record, progress, err)
                ?: runtime_save_state(workspace, WORKSPACE_RUNNING, err);
    if (r < 0)
        runtime_save_state(workspace, WORKSPACE_STOPPED, &(struct error){""});
    return r;
}

static void note_start(struct workspace *workspace, bool missing)
{
    const char *what =
        workspace->untried ? "was created"
        : missing ? "had no runtime, so a new one was made; /workspace and the home folder are "
                    "kept, and other files and earlier jobs are gone"
                  : "was stopped and has been started; earlier jobs are gone";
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

    r = runtime.running ? runtime_save_state(workspace, WORKSPACE_RUNNING, err)
                        : make_and_start(workspace, missing, progress, err);
    if (r == 0)
        r = runtime_open_link(workspace, &workspace->record, err);
    if (r == 0 && !runtime.running && !workspace->record.endpoint)
        note_start(workspace, missing);
    return r;
}

int runtime_stop(struct workspace *workspace, const struct record *record, struct error *err)
{
    workspace->link.up = false;
    int r = workspace->backend->stop(record, err);
    link_close(workspace);
    return r;
}

int runtime_stop_with_servers(struct workspace *workspace, struct error *err)
{
    int r = workspace->backend->prepare(&workspace->record, err)
                ?: runtime_stop(workspace, &workspace->record, err);

    attachments_rest(workspace->record.id); /* only now can the workstation not start them again */
    return r;
}

int runtime_stop_and_save(struct workspace *workspace, struct error *err)
{
    return runtime_stop_with_servers(workspace, err)
               ?: runtime_save_state(workspace, WORKSPACE_STOPPED, err);
}
