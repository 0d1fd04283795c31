/* The tools by which an assistant makes, finds and ends workspaces. */
#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/serve/tools.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/status.h"
#include "controller/workspace/storage.h"
#include "lib/base/units.h"

#define CREATE_PARAMS_MAX 32

static int check_same(const cJSON *arguments, const struct record *wanted,
                      const struct workspace *existing, struct error *err)
{
    const struct record *record = &existing->record;
    const struct {
        const char *name;
        bool same;
    } own[] = {
        {"image", streq(wanted->image, record->image)},
        {"profile", wanted->profile == record->profile},
        {"network", wanted->network == record->network},
        {"memory", wanted->memory == record->memory},
        {"cpus", wanted->millicpus == record->millicpus},
    };

    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (json_get(arguments, own[i].name) && !own[i].same)
            return workspace_refuse_different(existing, own[i].name, err);
    return 0;
}

/* A feature's argument may fill it, or change how it is made. */
static struct workspace *add(const struct call *call, struct record *wanted)
{
    FOR_EACH_FEATURE(feature)
        for (const struct param *param = feature->create_params; param && param->name; param++)
            if (arg_given(call, param->name))
                return workspace_add(wanted);
    return workspace_add_or_take(wanted, NULL);
}

/* Planning may wait, and another call may make or destroy a workspace of that name meanwhile. */
static int find_or_add(const struct call *call, struct record *wanted, struct workspace **workspace,
                       struct error *err)
{
    for (;;) {
        struct workspace *found = workspace_find(wanted->name);
        AUTO_WORKSPACE struct workspace *existing = found ? workspace_ref(found) : NULL;
        AUTO_JSON cJSON *arguments = cJSON_Duplicate(call->args, true);

        int r = FEATURES_ASK(plan, arguments, existing, principal_of(call->request), err);
        r = r ?: backend_named(wanted->backend)->prepare(wanted, err);
        if (r < 0 || (existing && (r = check_same(arguments, wanted, existing, err)) < 0))
            return r;
        if (existing != workspace_find(wanted->name))
            continue;
        *workspace = TAKE_PTR(existing) ?: add(call, wanted);
        if (!found)
            (*workspace)->arguments = TAKE_PTR(arguments);
        audit_started(call->request, &(*workspace)->record);
        return 0;
    }
}

static char *choose_name(const struct call *call)
{
    const char *given =
        arg_string(call, "name") ?: principal_only_workspace(principal_of(call->request));

    return xstrdup(given) ?: workspace_suggest_name(call->args) ?: xstrdup(DEFAULT_WORKSPACE);
}

/*
 * A feature's argument may fill a workspace with what is the owner's, as a private repository. One
 * that is for routing names a workspace, and workspace_resolve judges that.
 */
static int check_guests_arguments(const struct call *call, const char *name, struct error *err)
{
    if (!principal_is_guest(principal_of(call->request)) || workspace_find(name))
        return 0;
    FOR_EACH_FEATURE(feature)
        for (const struct param *param = feature->create_params; param && param->name; param++)
            if (!param->routing && json_get(call->args, param->name))
                return error_set(
                    err, EPERM,
                    "this client may make only an empty workspace or a fork; leave out %s, or "
                    "ask the owner to make %s",
                    param->name, name);
    return 0;
}

static int run_create(struct call *call, struct error *err)
{
    const struct principal *principal = principal_of(call->request);
    AUTO_FREE char *name = choose_name(call);
    AUTO_RECORD struct record wanted = workspace_default_record(name);
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    if (!principal_sees_workspace(principal, &wanted))
        return principal_refuse_workspace(principal, err);
    int r = workspace_check_name(name, err) ?: limits_apply(&wanted, call->args, err);
    r = r ?: check_guests_arguments(call, name, err) ?: find_or_add(call, &wanted, &workspace, err);
    r = r ?: workspace_wake(workspace, call->request, err);
    if (r == -ECANCELED && workspace && workspace_abandon_filling(workspace))
        return error_set(err, r, "the copy or clone was stopped, and no workspace was made");
    if (r != 0)
        return r;
    free(TAKE_PTR(workspace->notice));
    FEATURES_TELL(describe, workspace, VIEW_CREATION, call->result);
    tools_reply_status(call, workspace);
    return 0;
}

/* The features add theirs. */
static struct param create_params[CREATE_PARAMS_MAX] = {
    {"name", PARAM_STRING, .description = "Letters, digits, dots, dashes, underscores."},
    {"image", PARAM_STRING, .description = "Any Linux image. Default: the full workstation."},
    {"profile", PARAM_STRING, .description = "hardened: not root, read-only system, no Docker.",
     .choices = bounded_profile_names},
    {"network", PARAM_STRING, .choices = network_names},
    {"memory", PARAM_STRING, .description = "Limit, such as 2g."},
    {"cpus", PARAM_NUMBER, .min = 0.01},
};

static const struct tool workspace_create_tool = {
    .name = "workspace_create",
    .group = "workspaces",
    .description = "Create a persistent Linux workstation with root, apt and Docker; by default "
                   "also Node, Python, Java, gcc and Chromium. Files and packages outlive restarts "
                   "and chats. The same name returns the same workspace.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = create_params,
    .run = run_create,
};

/* The same, but for the choice of profiles. */
static struct param admin_create_params[CREATE_PARAMS_MAX];

static const struct tool admin_create_tool = {
    .name = "admin_create",
    .access = TOOL_FOR_OWNER,
    .params = admin_create_params,
    .run = run_create,
};

static int run_list(struct call *call, UNUSED struct error *err)
{
    call_set_result(call, status_list(principal_of(call->request), false));
    return 0;
}

static const struct tool workspace_list_tool = {
    .name = "workspace_list",
    .group = "workspaces",
    .description =
        "List workspaces. In a new chat, look here for earlier work before creating one.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .run = run_list,
};

static int run_status(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MAKE_DEFAULT, &workspace, err);
    if (r == 0 && workspace->stage != STAGE_ESTABLISHED)
        r = workspace_wake(workspace, call->request, err);
    if (r == 0)
        tools_reply_status(call, workspace);
    return r;
}

static const struct tool workspace_status_tool = {
    .name = "workspace_status",
    .group = "workspaces",
    .description =
        "Where work stands: the owner's instructions, git state, recent commands, running "
        "jobs, services, ports, Docker, memory and disk. Call it first when resuming.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_status,
};

static int run_recreate(struct call *call, struct error *err)
{
    struct recreation how = {.image = arg_string(call, "image")};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r == 0 && how.image)
        r = limits_check_image(how.image, err);
    if (r == 0 && !arg_bool(call, "force"))
        r = status_check_no_jobs(workspace, "pass force=true", err);
    if (r == 0 && (r = workspace_recreate(workspace, &how, call->request, err)) == 0)
        tools_reply_recreated(call, workspace);
    return r;
}

static const struct tool workspace_recreate_runtime_tool = {
    .name = "workspace_recreate_runtime",
    .group = "workspaces",
    .description = "Give the workstation a fresh system, to repair it or change its image. Keeps "
                   "/workspace, home and Docker's data; sets the old system aside.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_WORKSPACE_ID, {.name = "image", .type = PARAM_STRING},
                     {"force", PARAM_BOOL, .description = "Go ahead although jobs are running."}),
    .enabled_by = "ENABLE_RUNTIME_RECREATE",
    .run = run_recreate,
};

static void describe_losses(const struct workspace *workspace, cJSON *result)
{
    if (workspace->record.kind == KIND_SANDBOX)
        json_set_string(result, "notice", "A sandbox keeps nothing, so its files are gone.");
    else if (workspace->backend->stop_discards_system &&
             workspace->record.profile != PROFILE_HARDENED && !record_has_layer(&workspace->record))
        json_set_string(result, "notice",
                        "Files outside /workspace, the home folder and Docker's data are gone: "
                        "here each start has a fresh system.");
    storage_report_missing(&workspace->record, result, "warning");
}

static int run_stop(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err)
                ?: workspace_stop(workspace, err);
    if (r < 0)
        return r;
    json_set_bool(call->result, "stopped", true);
    json_set_string(call->result, "workspace_id", workspace->record.id);
    describe_losses(workspace, call->result);
    return 0;
}

static const struct tool workspace_stop_tool = {
    .name = "workspace_stop",
    .group = "workspaces",
    .description = "Shut a workstation down, ending its jobs. Files stay. The next call starts it.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_stop,
};

static int run_destroy(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    /* Making it again would shed what the owner has set for it. */
    if (r == 0 && principal_is_guest(principal_of(call->request)) &&
        workspace->record.kind != KIND_SANDBOX)
        return error_set(err, EPERM, "this client may use %s, but only the owner may destroy it",
                         workspace->record.name);
    if (r < 0 || (r = workspace_destroy(workspace, err)) < 0)
        return r;
    json_set_bool(call->result, "destroyed", true);
    json_set_string(call->result, "workspace_id", workspace->record.id);
    if (workspace->listed)
        storage_report_missing(&workspace->record, call->result, "warning");
    return 0;
}

static const struct tool workspace_destroy_tool = {
    .name = "workspace_destroy",
    .group = "workspaces",
    .description =
        "Remove a workspace, only when the user asks. Its owner can restore it for a while.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS({"workspace_id", PARAM_STRING, "Workspace id or name.", .required = true}),
    .enabled_by = "ENABLE_WORKSPACE_DESTROY",
    .run = run_destroy,
};

static int run_image_list(struct call *call, struct error *err)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_FREE char *default_tagged = xasprintf("%s:latest", settings.image);
    char size[UNITS_TEXT_SIZE];

    call_set_result(call, cJSON_CreateArray());
    int r = backend->list_images(call->result, err);
    for (cJSON *image = call->result->child, *next; image; image = next) {
        const char *name = json_get_string(image, "name") ?: "";
        bool is_default = streq(name, settings.image) || streq(name, default_tagged);
        int64_t bytes = json_get_int(image, "bytes", -1);

        next = image->next;
        if (bytes >= 0)
            json_set_string(image, "size", units_format_size(bytes, size));
        if (is_default)
            json_set_bool(image, "default", true);
        else if (limits_check_image(name, IGNORE_ERROR) < 0 ||
                 principal_check_image(principal_of(call->request), name, IGNORE_ERROR) < 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(call->result, image));
    }
    return r;
}

static const struct tool image_list_tool = {
    .name = "image_list",
    .group = "workspaces",
    .description = "List the local images that a workspace or task may use.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .run = run_image_list,
};

const struct tool *const *workspace_tools(void)
{
    static const struct tool *const tools[] = {&workspace_create_tool,
                                               &workspace_list_tool,
                                               &workspace_status_tool,
                                               &workspace_recreate_runtime_tool,
                                               &workspace_stop_tool,
                                               &workspace_destroy_tool,
                                               &image_list_tool,
                                               &admin_create_tool,
                                               NULL};

    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(create_params, feature->create_params);
    ENTRIES_APPEND(admin_create_params, create_params);
    for (struct param *param = admin_create_params; param->name; param++)
        if (param->choices == bounded_profile_names)
            param->choices = profile_names;
    return tools;
}
