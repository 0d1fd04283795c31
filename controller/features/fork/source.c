#include "controller/features/fork/source.h"

#include "controller/workspace/lifecycle.h"
#include "controller/workspace/runtime.h"
#include "controller/workspace/storage.h"

#define PAUSE_SINCE 3
#define HEARTBEAT_MS 5000
#define RESUME_TIMEOUT_MS (60 * 1000)
#define ANSWER_MAX 64

int source_check(const struct workspace *workspace, struct error *err)
{
    const struct record *record = &workspace->record;

    if (record->kind != KIND_WORKSPACE)
        return error_set(err, EINVAL, "%s %s, so it cannot be copied", record->name,
                         record->kind == KIND_ATTACHED ? "is a machine that Berth did not make"
                                                       : "keeps nothing");
    if (workspace->stage != STAGE_ESTABLISHED || record->filling)
        return error_set(err, EBUSY, "%s is still being made; try again once it is running",
                         record->name);
    return 0;
}

static void find_system(struct source *source, const struct runtime *runtime, cJSON *notes)
{
    if (runtime->boundary != BOUNDARY_NONE && runtime->boundary != BOUNDARY_CONTAINER)
        return;
    source->is_own_layer = source->workspace->backend->export_root;
    if (source->is_own_layer)
        record_set(&source->record.system, NULL);
    else
        json_append_string(notes, "What its pod has changed outside /workspace, the home folder "
                                  "and Docker's data is not copied, as it is not kept.");
}

int source_open(struct source *source, struct workspace *workspace, cJSON *notes, struct error *err)
{
    struct runtime runtime = {0};

    source->workspace = workspace_ref(workspace);
    int r = source_check(workspace, err) ?: workspace_lock(workspace, &source->held, err);
    if (r < 0 || (r = storage_check(&workspace->record, err)) < 0)
        return r;
    if ((r = runtime_inspect(workspace, &runtime, err)) < 0 && r != -ENOENT)
        return r;

    source->record = record_copy(&workspace->record);
    source->is_running = runtime.running;
    source->traits = cJSON_CreateObject();
    find_system(source, &runtime, notes);
    FEATURES_TELL(describe_for_copy, workspace, source->traits);
    return 0;
}

static void beat(void *pause)
{
    while (fiber_sleep(HEARTBEAT_MS) == 0 && stream_write_line(pause, slice_of("")) == 0)
        continue;
}

int source_pause(struct source *source, struct error *err)
{
    struct workspace *workspace = source->workspace;

    if (!source->is_running)
        return 0;
    int r = workspace->link.up ? 0 : runtime_open_link(workspace, NULL, err);
    r = r ?: link_require(workspace, PAUSE_SINCE, "that", err);
    r = r ?: link_open_stream(workspace, "berth/pause", NULL, &source->pause, NULL, err);
    if (r < 0)
        return error_wrap(err, r, "stop %s first, since it cannot be paused", source->record.name);
    fiber_start(&source->heartbeat, beat, source->pause);
    return 0;
}

int source_let_go(struct source *source, struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = TAKE_PTR(source->held);
    AUTO_STREAM struct stream *pause = TAKE_PTR(source->pause);
    AUTO_BUF struct buf answer = BUF_LIMITED(ANSWER_MAX);
    SCOPED_SHIELD();
    SCOPED_TIMEOUT(RESUME_TIMEOUT_MS);

    if (!pause)
        return 0;
    fiber_group_stop(&source->heartbeat);
    stream_finish(pause);
    if (stream_read_line(pause, &answer) <= 0)
        return error_set(err, ECONNRESET,
                         "%s did not stay paused, since the connection to its agent was lost; try "
                         "again",
                         source->record.name);
    return 0;
}

int source_export_root(struct source *source, struct error *err)
{
    if (!source->is_own_layer)
        random_hex(source->exporter, sizeof(source->exporter));
    return source->workspace->backend->export_root(
        &source->record, source->is_own_layer ? NULL : source->exporter, &source->root, err);
}

void source_close(struct source *source)
{
    if (!source->workspace)
        return;
    source_let_go(source, IGNORE_ERROR);
    stream_close(source->root);
    copier_remove_helper(source->workspace->backend, source->exporter);
    cJSON_Delete(source->traits);
    record_free(&source->record);
    workspace_unref(source->workspace);
}
