#include "controller/features/git/git.h"

#include "controller/client/report.h"
#include "controller/features/git/mirror.h"
#include "controller/features/git/target.h"
#include "controller/serve/tools.h"
#include "controller/workspace/lifecycle.h"

static int run_fetch(struct call *call, struct error *err)
{
    struct rpc_progress progress = {mcp_relay_progress, call->request};
    const char *branch = arg_string(call, "branch");
    AUTO_TARGET struct target target = {0};
    AUTO_MIRROR struct mirror mirror = {0};
    int64_t started_at = now_ms();

    int r = (branch ? git_check_branch(branch, err) : 0) ?: target_of_call(call, &target, err);
    if (r < 0)
        return r;

    AUTO_STEP struct inside_step step = target_step(&target, "fetch", branch);
    step.progress = &progress;
    step.just_fetched = target.admission == ADMIT_RECORDED;
    r = mirror_update(target.workspace, &target.url, &progress, &mirror, err)
            ?: inside_run(target.workspace, &step, err);
    if (r == 0)
        git_reply(call, step.exit_code, slice_of(step.output), slice_of(step.errors), started_at);
    return r;
}

const struct tool git_fetch_tool = {
    .name = "git_fetch",
    .group = "git",
    .description = "Fetch, even from a private repository, without merging. "
                   "Plain git fetch and git pull work too.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_WORKSPACE_ID, PARAMS_TARGET,
                     {"branch", PARAM_STRING, .description = "Default: all."}),
    .run = run_fetch,
};

/* The old mirrors go, since a search for submodules reads them. */
static int record_remote(struct workspace *workspace, const struct mirror *mirror,
                         const struct inside_step *step, struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;
    const char *branch = repository_of(workspace)->branch ?: step->branch;

    int r = mirror_lock(workspace, &held, err)
                ?: mirrors_erase(workspace->record.id, mirror->path, err);
    return r ?: repository_record(workspace, step->url->text, branch, err);
}

/* One lock covers the record and the repository, so that neither is left with another's remote. */
static int change_remote(struct workspace *workspace, const struct mirror *mirror,
                         struct inside_step *step, struct error *err)
{
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;

    int r = workspace_lock_running(workspace, &held, err);
    if (r < 0)
        return r;

    AUTO_FREE char *url = xstrdup(repository_of(workspace)->url);
    AUTO_FREE char *branch = xstrdup(repository_of(workspace)->branch);
    r = record_remote(workspace, mirror, step, err) ?: inside_run_checked(workspace, step, err);
    if (step->exit_code == INSIDE_UNSUITED)
        return repository_record(workspace, url, branch, err) ?: r;
    return r;
}

static int run_set_remote(struct call *call, struct error *err)
{
    struct rpc_progress progress = {mcp_relay_progress, call->request};
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_MIRROR struct mirror mirror = {0};
    AUTO_FREE char *branch = NULL;
    struct git_url url;
    AUTO_STEP struct inside_step step = {"set-remote", &url, .progress = &progress};

    int r = git_url_parse(arg_string(call, "url"), &url, err)
                ?: workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    r = r ?: workspace_wake(workspace, call->request, err);
    r = r ?: mirror_update(workspace, &url, &progress, &mirror, err);
    r = r ?: mirror_default_branch(&mirror, &branch, err);
    r = r ?: mirror_object_format(mirror.path, &step.object_format, err);
    step.branch = branch;
    if (r == 0 && (r = change_remote(workspace, &mirror, &step, err)) == 0)
        tools_reply_status(call, workspace);
    return r;
}

const struct tool admin_set_remote_tool = {
    .name = "admin_set_remote",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({"workspace_id", PARAM_STRING, .required = true},
                     {"url", PARAM_STRING, .required = true}),
    .run = run_set_remote,
};

static int run_verb(const struct cli *cli, struct error *err)
{
    cJSON *arguments = client_with_operand(cli, "workspace_id");

    json_set_string(arguments, "url", cli->operands[1]);
    return client_call_and_name(cli, "admin_set_remote", arguments, err);
}

const struct cli_verb set_remote_verb = {
    .name = "set-remote",
    .operands = "WORKSPACE URL",
    .summary = "Choose the repository that a workspace fetches from and pushes to.",
    .example = "berth workspace set-remote shop https://github.com/acme/shop",
    .run = run_verb,
};
