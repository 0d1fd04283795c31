#include "controller/features/fork/copy.h"

#include "controller/base/database.h"
#include "controller/features/fork/copier.h"
#include "controller/features/fork/fork.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/runtime.h"
#include "controller/workspace/storage.h"
#include "controller/workspace/systems.h"
#include "lib/base/log.h"

struct copy *copy_of(const struct workspace *workspace)
{
    return workspace_part(workspace, &fork_feature);
}

void copy_free(void *part)
{
    struct copy *copy = part;

    free(copy->source_id);
    cJSON_Delete(copy->notes);
    cJSON_Delete(copy->asked);
}

int copy_load_all(struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r =
        database_query("DELETE FROM copies WHERE workspace_id NOT IN (SELECT id FROM workspaces);"
                       "SELECT * FROM copies",
                       NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        const struct workspace *workspace = workspace_by_id(json_get_string(row, "workspace_id"));

        if (workspace)
            *copy_of(workspace) =
                (struct copy){true, .source_id = xstrdup(json_get_string(row, "source_id"))};
    }
    return r;
}

int copy_created(struct workspace *workspace, const cJSON *arguments, struct error *err)
{
    struct copy *copy = copy_of(workspace);

    if (json_get(arguments, "fork_of"))
        *copy = (struct copy){.source_id = xstrdup(json_get_string(arguments, "fork_of")),
                              .fill = fork_fill,
                              .asked = cJSON_Duplicate(arguments, true)};
    if (!copy->fill)
        return 0;
    copy->is_copy = true;
    copy->notes = cJSON_CreateArray();

    AUTO_JSON cJSON *row = JSON_OF({"id", json_string(workspace->record.id)},
                                   {"source", json_string(copy->source_id)});
    AUTO_RECORD struct record next = record_copy(&workspace->record);
    next.filling = true;
    return database_query("INSERT OR REPLACE INTO copies VALUES (:id, :source)", row, NULL, err)
               ?: workspace_update(workspace, &next, err);
}

int copy_starting(struct workspace *workspace, const struct rpc_progress *progress,
                  struct error *err)
{
    struct copy *copy = copy_of(workspace);

    if (!copy->is_copy || !workspace->record.filling)
        return 0;
    if (!copy->fill)
        return error_set(err, ENODATA, "its copy was cut short; fork or load it again");
    return runtime_check_capacity(workspace, err)
               ?: runtime_prepare(workspace, err) ?: TAKE_PTR(copy->fill)(workspace, progress, err);
}

char *copy_name_system(const struct record *record)
{
    AUTO_RECORD struct record usual = record_copy(record);

    usual.profile = PROFILE_WORKSTATION;
    record_set(&usual.system, NULL);
    limits_renew(&usual);
    systems_name(&usual);
    return TAKE_PTR(usual.system);
}

/* With no change pending, since the next controller would finish that by starting it. */
int copy_begin(struct workspace *workspace, const struct record *next, struct error *err)
{
    AUTO_RECORD struct record stored = record_copy(next);

    stored.state = WORKSPACE_RUNNING;
    if (stored.profile == PROFILE_PRIVILEGED)
        stored.profile = PROFILE_WORKSTATION;
    limits_renew(&stored);
    return workspace->backend->prepare(&stored, err)
               ?: workspace_update(workspace, &stored, err) ?: storage_make(&stored, err);
}

int copy_finish(struct workspace *workspace, const cJSON *traits, const cJSON *result,
                struct error *err)
{
    struct copy *copy = copy_of(workspace);

    copier_note_omissions(result, copy->notes);
    int r =
        workspace->record.profile == PROFILE_HARDENED ? storage_chown(&workspace->record, err) : 0;
    r = r ?: FEATURES_ASK(copied, workspace, traits, copy->source_id, copy->notes, err);

    AUTO_RECORD struct record whole = record_copy(&workspace->record);
    whole.filling = false;
    return r ?: workspace_update(workspace, &whole, err);
}

void copy_pruned(struct workspace *workspace)
{
    struct error err;

    if (copy_of(workspace)->is_copy &&
        database_query_by_id("DELETE FROM copies WHERE workspace_id = :id", workspace->record.id,
                             &err) < 0)
        log_line("%s", err.message);
}

void copy_tell_notes(const struct workspace *workspace, enum view view, cJSON *object)
{
    const struct copy *copy = copy_of(workspace);

    if (view == VIEW_CREATION && cJSON_GetArraySize(copy->notes))
        json_set(object, "notes", cJSON_Duplicate(copy->notes, true));
}
