/* The tools behind `berth workspace` and `berth status`, which no assistant sees. */
#include "controller/auth/access.h"
#include "controller/base/settings.h"
#include "controller/serve/http_server.h"
#include "controller/serve/tools.h"
#include "controller/workspace/boundary.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/status.h"
#include "controller/workspace/storage.h"
#include "controller/workspace/systems.h"
#include "controller/workspace/trial.h"
#include "lib/base/units.h"
#include "lib/base/version.h"

#define PRUNE_DEFAULT_AGE "30d"

static int run_list(struct call *call, UNUSED struct error *err)
{
    const char *only = arg_string(call, "id");

    call_set_result(call, status_list(principal_of(call->request), arg_bool(call, "all")));
    for (cJSON *entry = call->result->child, *next; only && entry; entry = next) {
        next = entry->next;
        if (!streq(json_get_string(entry, "id"), only))
            cJSON_Delete(cJSON_DetachItemViaPointer(call->result, entry));
    }
    if (arg_bool(call, "usage"))
        usage_add(call->result, true);
    return 0;
}

static const struct tool admin_list_tool = {
    .name = "admin_list",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS({.name = "all", .type = PARAM_BOOL}, {.name = "usage", .type = PARAM_BOOL},
                     {.name = "id", .type = PARAM_STRING}),
    .run = run_list,
};

static int run_start(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err)
                ?: workspace_wake(workspace, call->request, err);
    if (r == 0)
        JSON_SET(call->result, {"started", json_bool(true)},
                 {"workspace_id", json_string(workspace->record.id)});
    return r;
}

static const struct tool admin_start_tool = {
    .name = "admin_start",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_start,
};

static int recreate(struct call *call, struct workspace *workspace, const struct recreation *how,
                    struct error *err)
{
    if (workspace->record.kind == KIND_SANDBOX &&
        (how->network || (how->profile && !streq(how->profile, "hardened"))))
        return error_set(
            err, EINVAL,
            "%s is a sandbox: it is always hardened, and the settings give its network",
            workspace->record.name);

    int r = arg_bool(call, "force") ? 0 : status_check_no_jobs(workspace, "use --force", err);
    if (r == -EXDEV && how->move) /* the owner says that its engine is gone, and so its jobs */
        r = 0;
    return r ?: workspace_recreate(workspace, how, call->request, err);
}

static int run_recreate(struct call *call, struct error *err)
{
    struct recreation how = {.image = arg_string(call, "image"),
                             .profile = arg_string(call, "profile"),
                             .make_missing = arg_bool(call, "make_missing"),
                             .move = arg_bool(call, "move")};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r == 0 && how.image)
        r = limits_check_image(how.image, err);
    if (r == 0)
        r = limits_check_choices(how.profile, NULL, err);
    if (r == 0 && how.move && workspace->record.storage != STORAGE_BIND)
        r = error_set(err, EXDEV,
                      "%s keeps its files in the old engine's volumes, so it cannot move",
                      workspace->record.name);
    if (r == 0 && (r = recreate(call, workspace, &how, err)) == 0)
        tools_reply_recreated(call, workspace);
    return r;
}

static const struct tool admin_recreate_tool = {
    .name = "admin_recreate",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {.name = "image", .type = PARAM_STRING},
                     {.name = "force", .type = PARAM_BOOL}, {.name = "move", .type = PARAM_BOOL},
                     {"profile", PARAM_STRING, .choices = profile_names},
                     {.name = "make_missing", .type = PARAM_BOOL}),
    .run = run_recreate,
};

static int run_set(struct call *call, struct error *err)
{
    struct recreation how = {.profile = arg_string(call, "profile"),
                             .network = arg_string(call, "network"),
                             .keep_system = true,
                             .keep_state = true};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    if (!how.profile && !how.network)
        return error_set(err, EINVAL, "say what to change, with --profile or --network");
    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err)
                ?: limits_check_choices(how.profile, how.network, err);
    if (r == 0 && (r = recreate(call, workspace, &how, err)) == 0)
        tools_reply_recreated(call, workspace);
    return r;
}

static const struct tool admin_set_tool = {
    .name = "admin_set",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"profile", PARAM_STRING, .choices = profile_names},
                     {"network", PARAM_STRING, .choices = network_names},
                     {.name = "force", .type = PARAM_BOOL}),
    .run = run_set,
};

/* One workspace's failure is a line of the report, and does not stop the others. */
static cJSON *report(cJSON *list, const struct workspace *workspace, const char *outcome,
                     int result, const struct error *err)
{
    cJSON *entry = json_append_object(list);

    json_set_string(entry, "id", workspace->record.id);
    json_set_string(entry, "name", workspace->record.name);
    json_set_string(entry, "outcome", result < 0 ? "failed" : outcome);
    if (result < 0)
        json_set_string(entry, "error", err->message);
    return entry;
}

static int run_upgrade(struct call *call, struct error *err)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    const struct recreation how = {.keep_system = true, .keep_state = true};
    AUTO_WORKSPACE struct workspace *only = NULL;
    bool dry_run = arg_bool(call, "dry_run");

    if (arg_given(call, "workspace_id") &&
        workspace_of_call(call, WORKSPACE_MUST_EXIST, &only, err) < 0)
        return -ENOENT;
    call_set_result(call, cJSON_CreateArray());
    for (struct workspace **each = all; *each && fiber_status() == 0; each++) {
        const struct record *record = &(*each)->record;

        if (!workspace_is_kept(*each) || record->kind == KIND_ATTACHED || (only && *each != only))
            continue;
        mcp_progress(call->request, "Upgrading %s", record->name);
        int r = dry_run ? storage_check(record, err) : recreate(call, *each, &how, err);
        cJSON *entry = report(call->result, *each, dry_run ? "would upgrade" : "upgraded", r, err);
        json_set_string(entry, "image", record->image);
        if (r == 0 && !dry_run && (*each)->notice)
            json_set_string(entry, "system", (*each)->notice);
    }
    return 0;
}

static const struct tool admin_upgrade_tool = {
    .name = "admin_upgrade",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {.name = "dry_run", .type = PARAM_BOOL},
                     {.name = "force", .type = PARAM_BOOL}),
    .run = run_upgrade,
};

/* Of several that had the same name, the one destroyed last. */
static struct workspace *find_destroyed(const char *id_or_name)
{
    struct workspace *workspace, *found = NULL;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (workspace->record.state == WORKSPACE_DESTROYED &&
            record_answers_to(&workspace->record, id_or_name) &&
            (!found || workspace->record.updated_at >= found->record.updated_at))
            found = workspace;
    return found ? workspace_ref(found) : NULL;
}

static int run_restore(struct call *call, struct error *err)
{
    const char *wanted = arg_string(call, "workspace_id");
    AUTO_WORKSPACE struct workspace *workspace = find_destroyed(wanted);

    if (!workspace)
        return error_set(err, ENOENT,
                         "no destroyed workspace is called %s; see `berth workspace list --all`",
                         wanted);
    int r =
        workspace_restore(workspace, arg_string(call, "name"), arg_bool(call, "make_missing"), err);
    if (r == 0)
        tools_reply_status(call, workspace);
    return r;
}

static const struct tool admin_restore_tool = {
    .name = "admin_restore",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({"workspace_id", PARAM_STRING, .required = true},
                     {.name = "name", .type = PARAM_STRING},
                     {.name = "make_missing", .type = PARAM_BOOL}),
    .run = run_restore,
};

static void prune_systems(struct workspace *workspace, int64_t age_ms, bool dry_run, cJSON *list)
{
    int kept = 0;

    for (char *found; (found = systems_find_old(&workspace->record, age_ms, kept));) {
        AUTO_FREE char *name = found;
        AUTO_FREE char *outcome =
            xasprintf("%s its old system %s", dry_run ? "would delete" : "deleted", name);
        AUTO(fiber_unlock) struct fiber_lock *held = NULL;
        struct error err;

        int r = dry_run ? 0 : workspace_lock(workspace, &held, &err) ?: systems_erase_old(workspace, name, &err);
        report(list, workspace, outcome, r, &err);
        kept += dry_run || r < 0;
    }
    if (!dry_run && workspace->record.trial_system) {
        AUTO(fiber_unlock) struct fiber_lock *held = NULL;

        if (workspace_lock(workspace, &held, IGNORE_ERROR) == 0)
            systems_erase_trial(workspace);
    }
}

/* It may go meanwhile, by another prune or because it is a spare. */
static void prune_workspace(struct workspace *workspace, bool dry_run, cJSON *list)
{
    struct error err;

    int r = dry_run ? 0 : workspace_erase(workspace, &err);
    if (!workspace->listed)
        r = 0;
    if (r < 0 || !record_is_spare(&workspace->record))
        report(list, workspace, dry_run ? "would delete" : "deleted", r, &err);
}

static int run_prune(struct call *call, struct error *err)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    bool dry_run = arg_bool(call, "dry_run");
    int64_t age;

    int r = units_parse_retention(arg_string(call, "older_than") ?: PRUNE_DEFAULT_AGE, &age, err);
    if (r < 0)
        return error_wrap(err, r, "--older-than");
    call_set_result(call, cJSON_CreateArray());
    for (struct workspace **each = all; *each && fiber_status() == 0; each++) {
        const struct record *record = &(*each)->record;

        if (record->state != WORKSPACE_DESTROYED)
            prune_systems(*each, age, dry_run, call->result);
        else if (wall_ms() - record->updated_at >= age)
            prune_workspace(*each, dry_run, call->result);
    }
    if (!dry_run)
        systems_unpin_unused();
    return 0;
}

static const struct tool admin_prune_tool = {
    .name = "admin_prune",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({.name = "older_than", .type = PARAM_STRING},
                     {.name = "dry_run", .type = PARAM_BOOL}),
    .run = run_prune,
};

static int run_attach(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "name");

    int r = workspace_check_name(name, err) ?: workspace_check_name_is_free(name, err);
    if (r < 0)
        return r;

    struct record record = workspace_default_record(name);
    record.kind = KIND_ATTACHED;
    record_set(&record.backend, attached_backend.name);
    record_set(&record.image, NULL);
    record_set(&record.endpoint, arg_string(call, "endpoint"));
    record_set(&record.endpoint_token, arg_string(call, "token"));
    AUTO_WORKSPACE struct workspace *workspace = workspace_add(&record);
    if ((r = workspace_wake(workspace, call->request, err)) == 0)
        tools_reply_status(call, workspace);
    return r;
}

static const struct tool admin_attach_tool = {
    .name = "admin_attach",
    .access = TOOL_FOR_OWNER,
    .params =
        PARAMS({"endpoint", PARAM_STRING, .required = true},
               {"name", PARAM_STRING, .required = true}, {.name = "token", .type = PARAM_STRING}),
    .run = run_attach,
};

static int try_workstation(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *trial = NULL;

    int r = trial_start(settings.profile, call->request, &trial, err);
    if (r != 0)
        return r;
    struct runtime in_force = boundary_in_force(trial);
    AUTO_FREE char *boundary = boundary_describe(&trial->record, &in_force);
    json_set_string(call->result, "boundary", boundary);
    return 0;
}

/* It also leaves ready what the first workstation of the image would have to wait for. */
static int run_try(struct call *call, struct error *err)
{
    int r = trial_begin(err);
    if (r < 0)
        return r;

    r = try_workstation(call, err);
    int ended = trial_end(r < 0 ? IGNORE_ERROR : err);
    return r ?: ended;
}

static const struct tool admin_try_tool = {
    .name = "admin_try",
    .access = TOOL_FOR_OWNER,
    .run = run_try,
};

static int run_status(struct call *call, UNUSED struct error *err)
{
    AUTO_FREE char *url = http_server_url(), *boundary = boundary_describe(NULL, NULL);

    json_set_bool(call->result, "running", true);
    json_set_int(call->result, "pid", getpid());
    json_set_string(call->result, "version", BERTH_VERSION);
    json_set_string(call->result, "dataDir", settings.data_dir);
    json_set_format(call->result, "url", "%s/%s", url, access_token());
    json_set_string(call->result, "endpoint", url);
    json_set_string(call->result, "token", access_token());
    json_set_string(call->result, "boundary", boundary);
    json_set(call->result, "workspaces", status_list(principal_of(call->request), false));
    if (arg_bool(call, "usage"))
        usage_add(json_get(call->result, "workspaces"), false);
    return 0;
}

static const struct tool controller_status_tool = {
    .name = "controller_status",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS({.name = "usage", .type = PARAM_BOOL}),
    .run = run_status,
};

const struct tool *const owner_tools[] = {&admin_list_tool,
                                          &admin_start_tool,
                                          &admin_recreate_tool,
                                          &admin_set_tool,
                                          &admin_upgrade_tool,
                                          &admin_restore_tool,
                                          &admin_prune_tool,
                                          &admin_attach_tool,
                                          &admin_try_tool,
                                          &controller_status_tool,
                                          NULL};
