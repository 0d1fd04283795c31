#include "controller/workspace/move.h"

#include "controller/workspace/runtime.h"
#include "controller/workspace/systems.h"

static bool can_move(const struct workspace *workspace)
{
    return workspace->record.kind == KIND_WORKSPACE && workspace->backend->save_system;
}

bool move_is_due(const struct workspace *workspace, const struct runtime *runtime)
{
    const struct record *record = &workspace->record;

    if (runtime->running || !can_move(workspace))
        return false;

    /* Every Berth that sets a fence also pins the image. */
    if (record->profile == PROFILE_HARDENED)
        return record->network != NETWORK_NONE && !record->image_id;
    return record_has_outer(record) && runtime->boundary == BOUNDARY_NONE;
}

/* The system that it goes back to lies on the image, and so cannot lie on this too. */
static int save_beside(struct workspace *workspace, struct record *next, struct buf *notice,
                       struct error *err)
{
    AUTO_RECORD struct record saved = record_copy(next);

    int r = workspace->backend->save_system(&workspace->record, &saved, notice, err);
    if (r < 0)
        return r;
    systems_set_image_aside(next, saved.image_id);
    buf_printf(notice,
               "%sWhat was changed meanwhile outside /workspace, the home folder and Docker's data "
               "is set aside in the image %s, until the owner prunes it.",
               notice->len ? " " : "", saved.image_id);
    return 0;
}

static int save_below(struct workspace *workspace, struct record *next, struct buf *notice,
                      struct error *err)
{
    if (next->system) /* it would not fit the image that is about to be saved */
        systems_set_aside(next);

    int r = workspace->backend->save_system(&workspace->record, next, notice, err);
    next->image_is_saved |= r == 0;
    return r;
}

int move_save_system(struct workspace *workspace, struct record *next,
                     const struct rpc_progress *progress, struct buf *notice, struct error *err)
{
    const struct backend *backend = workspace->backend;
    const struct record *record = &workspace->record;
    struct runtime runtime = {0};

    bool stays_privileged =
        record->profile == PROFILE_PRIVILEGED && next->profile == PROFILE_PRIVILEGED;
    bool goes_back = next->system && !stays_privileged;
    if (!can_move(workspace) || record->profile == PROFILE_HARDENED ||
        (goes_back && record->profile != PROFILE_PRIVILEGED))
        return 0;
    int r = backend->inspect(record, &runtime, err);
    if (r < 0 || runtime.boundary == BOUNDARY_USER_NAMESPACE)
        return r == -ENOENT ? 0 : r;

    r = backend->check_save(next, err) ?: runtime_save_intent(workspace, record->state, err);
    if (r < 0 || (r = runtime_stop(workspace, record, err)) < 0)
        return r;
    if (progress)
        progress->report("Saving its system, which takes as long as a copy", progress->context);
    r = (goes_back ? save_beside : save_below)(workspace, next, notice, err);
    return r < 0 ? error_wrap(err, r, "cannot save its system") : 0;
}
