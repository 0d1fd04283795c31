#include "controller/workspace/status.h"

#include "controller/base/settings.h"
#include "controller/workspace/boundary.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/storage.h"
#include "controller/workspace/systems.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#define AGENT_STATUS_TIMEOUT_MS (15 * 1000)
#define AGENT_STATUS_MAX (256 * KIB)
#define STATUS_MEMBERS_MAX 64
#define INSTRUCTIONS_MAX (32 * KIB)

static cJSON *describe_record(const struct workspace *workspace)
{
    const struct record *record = &workspace->record;
    cJSON *entry = cJSON_CreateObject();
    char when[UNITS_TEXT_SIZE];

    json_set_string(entry, "id", record->id);
    json_set_string(entry, "name", record->name);
    FEATURES_TELL(describe, workspace, VIEW_RECORD, entry);
    json_set_string(entry, "state", workspace_state_names[record->state]);
    json_set_string(entry, "image", record->image);
    json_set_string(entry, "created_at", units_format_time(record->created_at, when));
    json_set_string(entry, "updated_at", units_format_time(record->updated_at, when));
    return entry;
}

static void add_limits(cJSON *entry, const struct record *record, const struct runtime *runtime)
{
    AUTO_FREE char *boundary = boundary_describe(record, runtime);
    char size[UNITS_TEXT_SIZE];

    json_set_string(entry, "boundary", boundary);
    if (record->kind == KIND_ATTACHED) {
        json_set_string(entry, "endpoint", record->endpoint);
        return;
    }
    json_set_string(
        entry, "profile",
        profile_names[runtime->boundary == BOUNDARY_NONE ? PROFILE_PRIVILEGED : record->profile]);
    json_set_string(entry, "network", network_names[record->network]);
    json_set_string(entry, "storage", storage_names[record->storage]);
    json_set_string(entry, "memory", units_format_size(record->memory, size));
    cJSON_AddNumberToObject(entry, "cpus", (double)record->millicpus / 1000);
}

int status_ask(struct workspace *workspace, enum status_detail detail, cJSON **account,
               struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(AGENT_STATUS_MAX);
    struct slice params = slice_of(detail == STATUS_BRIEF ? "{\"brief\":true}" : NULL);
    SCOPED_TIMEOUT(AGENT_STATUS_TIMEOUT_MS);

    return link_call_text(workspace, "berth/status", params, NULL, &text, err)
               ?: json_parse(buf_slice(&text), account, err);
}

static void add_instructions(cJSON *status)
{
    AUTO_FREE char *path = settings_data_path("AGENTS.md");
    AUTO_BUF struct buf text = BUF_LIMITED(INSTRUCTIONS_MAX);
    struct error err;

    int r = fs_read(path, &text, &err);
    if (text.len)
        json_set_text(status, "instructions", buf_slice(&text));
    if (r < 0 && r != -ENOENT)
        json_set_string(status, "instructionsProblem", err.message);
}

static cJSON *describe_container(struct workspace *workspace)
{
    cJSON *container = cJSON_CreateObject();
    struct runtime runtime = {.running = true, .status = "running"};
    struct error ignored;

    int r = workspace->link.up
                ? 0
                : workspace->backend->inspect(&workspace->record, &runtime, &ignored);
    json_set_bool(container, "running", r == 0 && runtime.running);
    json_set_string(container, "status",
                    r == 0         ? runtime.status
                    : r == -ENOENT ? "missing"
                                   : "unknown");
    return container;
}

static void describe_stopped(const struct workspace *workspace, cJSON *status)
{
    storage_report_missing(&workspace->record, status, "problem");
    json_set_format(status, "notice", "%s%s",
                    workspace->ran_out_of_memory ? OUT_OF_MEMORY_NOTICE : "It is stopped.",
                    json_get(status, "problem") ? "" : " Any call that needs it starts it.");
}

void status_describe(struct workspace *workspace, cJSON *status)
{
    AUTO_JSON cJSON *inside = NULL;
    struct error err;

    int r = workspace_join(workspace, &err) ?: status_ask(workspace, STATUS_WHOLE, &inside, &err);
    cJSON *container = describe_container(workspace);
    struct runtime in_force = boundary_in_force(workspace);
    cJSON *entry = describe_record(workspace);
    add_limits(entry, &workspace->record, &in_force);
    systems_describe_old(&workspace->record, entry);
    json_set(status, "workspace", entry);
    json_set(status, "container", container);
    if (r == -ESRCH)
        describe_stopped(workspace, status);
    else if (r < 0)
        json_set_string(status, "problem", err.message);
    if (r != -ESRCH)
        storage_report_missing(&workspace->record, status, "problem");
    FEATURES_TELL(describe, workspace, VIEW_STATUS, status);
    add_instructions(status);

    /* The agent may add to what the controller says, but not speak in its place or the owner's. */
    for (cJSON *member; inside && (member = cJSON_DetachItemFromArray(inside, 0));) {
        if (cJSON_GetArraySize(status) >= STATUS_MEMBERS_MAX || json_get(status, member->string) ||
            streq(member->string, "instructions"))
            cJSON_Delete(member);
        else
            cJSON_AddItemToArray(status, member);
    }
    if (!json_get(status, "git"))
        json_set_bool(cJSON_AddObjectToObject(status, "git"), "available", false);
}

static int compare_runtimes(const void *first, const void *second)
{
    const struct runtime *a = first, *b = second;

    return strcmp(a->workspace_id, b->workspace_id)
               ?: (a->generation > b->generation) - (a->generation < b->generation);
}

/* `runtimes` are sorted. */
static const struct runtime *find_runtime(const struct record *record,
                                          const struct runtime *runtimes, size_t count)
{
    struct runtime own = {.generation = record->generation};

    slice_copy(slice_of(record->id), own.workspace_id, sizeof(own.workspace_id));
    return runtimes ? bsearch(&own, runtimes, count, sizeof(own), compare_runtimes) : NULL;
}

static const char *status_of_unlisted(const struct workspace *workspace, bool has_list)
{
    if (workspace->link.up)
        return "running";
    return has_list && streq(workspace->record.backend, settings.backend) ? "missing" : "unknown";
}

/* A workstation that Berth 0.1 started is privileged for as long as it runs on. */
static enum profile listed_profile(const struct record *record, const struct runtime *runtime)
{
    return record_has_outer(record) && runtime && runtime->running &&
                   runtime->boundary != BOUNDARY_USER_NAMESPACE
               ? PROFILE_PRIVILEGED
               : record->profile;
}

cJSON *status_list(const struct principal *principal, bool with_destroyed)
{
    AUTO_FREE struct runtime *runtimes = NULL;
    cJSON *list = cJSON_CreateArray();
    const struct workspace *workspace;
    size_t count = 0;

    backend_named(settings.backend)->list(&runtimes, &count, &(struct error){""});
    if (runtimes)
        qsort(runtimes, count, sizeof(*runtimes), compare_runtimes);
    TAILQ_FOREACH(workspace, &workspaces, entry) {
        bool destroyed = workspace->record.state == WORKSPACE_DESTROYED;

        if (!principal_sees_workspace(principal, &workspace->record) ||
            !(workspace_is_kept(workspace) || (destroyed && with_destroyed)))
            continue;
        const struct record *record = &workspace->record;
        const struct runtime *runtime = find_runtime(record, runtimes, count);
        cJSON *entry = describe_record(workspace);

        json_set_string(entry, "container_status",
                        runtime ? runtime->status : status_of_unlisted(workspace, runtimes));
        if (record->kind != KIND_ATTACHED)
            json_set_string(entry, "profile", profile_names[listed_profile(record, runtime)]);
        cJSON_AddItemToArray(list, entry);
    }
    return list;
}

int status_running_jobs(struct workspace *workspace, struct error *err)
{
    AUTO_JSON cJSON *inside = NULL;

    int r = status_ask(workspace, STATUS_BRIEF, &inside, err);
    if (r < 0)
        return r;
    if (!cJSON_IsArray(json_get(inside, "jobs")))
        return error_set(err, EPROTO, "its agent's answer lists no jobs");
    return cJSON_GetArraySize(json_get(inside, "jobs")) +
           (int)MIN(MAX(json_get_int(inside, "jobsNotShown", 0), 0), INT32_MAX / 2);
}

int status_check_no_jobs(struct workspace *workspace, const char *override, struct error *err)
{
    int r = workspace_join(workspace, err);

    if (r == -ESRCH)
        return 0;
    if (r == -EXDEV || r == -EHOSTDOWN) /* no override would help */
        return r;
    int running = r ?: status_running_jobs(workspace, err);
    if (running < 0)
        return error_set(err, EBUSY,
                         "cannot tell whether %s has running jobs, which this would end; try "
                         "again, or %s. Asking failed: %s",
                         workspace->record.name, override, err->message);
    if (running > 0)
        return error_set(err, EBUSY, "%s has %d running job%s, which this would end; wait, or %s",
                         workspace->record.name, running, running == 1 ? "" : "s", override);
    return 0;
}
