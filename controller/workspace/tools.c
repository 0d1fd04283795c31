#include "controller/workspace/tools.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/mode.h"
#include "controller/features/git/clone.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/limits.h"
#include "controller/workspace/status.h"
#include "controller/workspace/storage.h"

/* The first argument of the call that an existing workspace does not match, or NULL. */
static const char *differing_argument(const struct call *call, const struct record *wanted,
                                      const struct record *existing)
{
    const struct {
        const char *name;
        bool same;
    } arguments[] = {
        {"repository_url",
         clone_is_same_repository(wanted->repository_url, existing->repository_url)},
        {"branch", streq(wanted->branch, existing->branch)},
        {"image", streq(wanted->image, existing->image)},
        {"profile", streq(wanted->profile, existing->profile)},
        {"network", streq(wanted->network, existing->network)},
        {"memory", wanted->memory == existing->memory},
        {"static_mcp", streq(wanted->static_mcp, existing->static_mcp)},
        {"cpus", wanted->millicpus == existing->millicpus},
    };

    for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
        if (arg_given(call, arguments[i].name) && !arguments[i].same)
            return arguments[i].name;
    return NULL;
}

static int find_or_add(const struct call *call, struct record *wanted, struct workspace **workspace,
                       struct error *err)
{
    struct workspace *existing = workspace_find(wanted->name);
    const char *differs = existing ? differing_argument(call, wanted, &existing->record) : NULL;

    if (differs)
        return error_set(err, EEXIST,
                         "the workspace %s exists with a different %s; leave that out to use it as "
                         "it is, or choose another name",
                         wanted->name, differs);
    *workspace = existing ? workspace_ref(existing) : workspace_add(wanted);
    audit_started(call->request, &(*workspace)->record);
    return 0;
}

static int run_create(struct call *call, struct error *err)
{
    const struct principal *caller = principal_of(call->request);
    const char *confined = *caller->confined_to ? caller->confined_to : NULL;
    const char *url = arg_string(call, "repository_url"), *branch = arg_string(call, "branch");
    AUTO_FREE char *usual = url ? workspace_name_for_repository(url, branch) : NULL;
    const char *name = arg_string(call, "name") ?: confined ?: usual ?: DEFAULT_WORKSPACE;
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    if (confined && !streq(name, confined))
        return error_set(err, EPERM, "this client may use only the workspace %s", confined);

    AUTO_RECORD struct record wanted = workspace_default_record(name);
    wanted.made_by_owner = caller->is_owner;
    int r = clone_plan(&wanted, url, branch, err);
    r = r ?: workspace_check_name(name, err) ?: limits_apply(&wanted, call->args, err);
    if (r == 0)
        r = gateway_choose_mode(&wanted, json_get(call->args, "static_mcp"), err);
    if (r == 0)
        r = backend_named(wanted.backend)->prepare(&wanted, err);
    if (r == 0)
        r = find_or_add(call, &wanted, &workspace, err)
                ?: workspace_wake(workspace, call->request, err);
    if (r == -ECANCELED && workspace && workspace_abandon_clone(workspace))
        return error_set(err, r, "the clone was stopped, and no workspace was made");
    if (r != 0)
        return r;
    free(TAKE_PTR(workspace->notice));
    if (*workspace->git.warning)
        json_set_string(call->result, "warning", workspace->git.warning);
    status_describe(workspace, caller, call->result);
    return 0;
}

const struct tool workspace_create_tool = {
    .name = "workspace_create",
    .group = "workspaces",
    .description = "Create a persistent Linux workstation with root, apt and its own Docker; by "
                   "default also Node, Python, Java, gcc and Chromium. "
                   "/workspace and the home folder outlive restarts and chats. The same name again "
                   "returns the same workspace, so this is safe to retry.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS(
        {"name", PARAM_STRING, .description = "Letters, digits, dots, dashes, underscores."},
        {"repository_url", PARAM_STRING, .description = "Cloned to /workspace. May be private."},
        {"branch", PARAM_STRING, .description = "An existing one, if not the default."},
        {"image", PARAM_STRING, .description = "Any Linux image. Default: the full workstation."},
        {"profile", PARAM_STRING, .description = "hardened: not root, read-only system, no Docker.",
         .choices = CHOICES("workstation", "hardened")},
        {"network", PARAM_STRING, .choices = CHOICES("bridge", "none")},
        {"memory", PARAM_STRING, .description = "Limit, such as 2g."},
        {"cpus", PARAM_NUMBER, .min = 0.01},
        {"static_mcp", PARAM_STRINGS, .description = "Its only MCP servers; turns mcp-add off."}),
    .run = run_create,
};

static int run_list(struct call *call, UNUSED struct error *err)
{
    call_set_result(call, status_list(principal_of(call->request), false));
    return 0;
}

const struct tool workspace_list_tool = {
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
    if (r == 0 && workspace->untried)
        r = workspace_wake(workspace, call->request, err);
    if (r == 0)
        status_describe(workspace, principal_of(call->request), call->result);
    return r;
}

const struct tool workspace_status_tool = {
    .name = "workspace_status",
    .group = "workspaces",
    .description =
        "Where work stands: the owner's instructions, git state, recent commands, running "
        "jobs, services, ports, Docker, memory and disk. Call it first when resuming.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_status,
};

static int check_enabled(const struct call *call, bool enabled, const char *setting,
                         struct error *err)
{
    if (enabled || principal_of(call->request)->is_owner)
        return 0;
    return error_set(err, EPERM, "the owner has turned %s off (%s)", call->tool->name, setting);
}

static int run_recreate(struct call *call, struct error *err)
{
    struct recreation how = {.image = arg_string(call, "image")};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = check_enabled(call, settings.enable_recreate, "ENABLE_RUNTIME_RECREATE", err)
                ?: workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r == 0 && how.image)
        r = limits_check_image(how.image, err);
    if (r == 0 && !arg_bool(call, "force"))
        r = status_check_no_jobs(workspace, "pass force=true", err);
    if (r == 0 && (r = workspace_recreate(workspace, &how, call->request, err)) == 0)
        status_describe(workspace, principal_of(call->request), call->result);
    return r;
}

const struct tool workspace_recreate_runtime_tool = {
    .name = "workspace_recreate_runtime",
    .group = "workspaces",
    .description = "Replace the workstation's system with a fresh one, to repair it or change its "
                   "image. /workspace, the home folder and Docker's data are kept; other files are "
                   "lost.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_WORKSPACE_ID, {.name = "image", .type = PARAM_STRING},
                     {"force", PARAM_BOOL, .description = "Go ahead although jobs are running."}),
    .run = run_recreate,
};

static void describe_losses(const struct workspace *workspace, cJSON *result)
{
    if (record_is_sandbox(&workspace->record))
        json_set_string(result, "notice", "A sandbox keeps nothing, so its files are gone.");
    else if (workspace->backend->stop_discards_system)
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

const struct tool workspace_stop_tool = {
    .name = "workspace_stop",
    .group = "workspaces",
    .description =
        "Shut a workstation down, ending its jobs. /workspace and the home folder are kept. "
        "The next call starts it.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_stop,
};

static int run_destroy(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = check_enabled(call, settings.enable_destroy, "ENABLE_WORKSPACE_DESTROY", err)
                ?: workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r < 0 || (r = workspace_destroy(workspace, err)) < 0)
        return r;
    json_set_bool(call->result, "destroyed", true);
    json_set_string(call->result, "workspace_id", workspace->record.id);
    if (workspace->listed)
        storage_report_missing(&workspace->record, call->result, "warning");
    return 0;
}

const struct tool workspace_destroy_tool = {
    .name = "workspace_destroy",
    .group = "workspaces",
    .description = "Remove a workspace. Only when the user asks. For a while, its owner can still "
                   "restore the files.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS({"workspace_id", PARAM_STRING, "Workspace id or name.", .required = true}),
    .run = run_destroy,
};
