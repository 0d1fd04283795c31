/* git_push: one branch, under its own name. It never forces or deletes. */
#include "controller/features/git/push.h"
#include "controller/features/git/rules.h"
#include "controller/features/git/target.h"

#include <stdio.h>

#define QUERY_TIMEOUT_MS (120 * 1000)

struct tool_push {
    struct push push;
    struct target *target;
    char branch[GIT_BRANCH_MAX + 1];
    char warning[GIT_WARNING_MAX];
};

/* The workstation names the branch on a first line, and adds what it is uneasy about. */
static int choose_branch(struct tool_push *tool, const char *asked, struct error *err)
{
    AUTO_STEP struct inside_step step = target_step(tool->target, "before-push", asked);
    struct slice name = slice_of("");
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);

    int r = asked ? git_check_branch(asked, err) : 0;
    if (r < 0 || (r = inside_run_checked(tool->push.workspace, &step, err)) < 0)
        return r;
    struct slice rest = slice_of(step.output);
    slice_split(&rest, '\n', &name);
    inside_copy_warning(rest, tool->warning);
    slice_copy(asked ? slice_of(asked) : name, tool->branch, sizeof(tool->branch));
    snprintf(push_request_add(&tool->push.request)->ref, PUSH_REF_SIZE, HEADS "%s", tool->branch);
    return git_check_branch(tool->branch, err);
}

static int take_branch(struct push *push, const struct staging *staging, struct error *err)
{
    const struct tool_push *tool = CONTAINER_OF(push, struct tool_push, push);
    AUTO_JSON cJSON *params = JSON_OF({"cwd", json_string(tool->target->cwd)});
    struct ref_update *update = push->request.updates;
    AUTO_STREAM struct stream *upload_pack = NULL;

    slice_copy(staging_remote_id(staging, update->ref), update->old_id, GIT_ID_SIZE);
    int r =
        link_open_stream(push->workspace, "berth/git/upload-pack", params, &upload_pack, NULL, err)
            ?: staging_fetch(staging, upload_pack, update, push->progress, err);
    return r < 0 ? error_wrap(err, r, "cannot take the commits of %s from the workspace",
                              tool->branch)
                 : 0;
}

/* What git-lfs's own hook does before a plain push. */
static int upload_lfs(const char *oids, void *context, struct error *err)
{
    const struct tool_push *tool = context;
    AUTO_STEP struct inside_step step = target_step(tool->target, "upload-lfs", NULL);

    step.oids = oids;
    step.progress = tool->push.progress;
    return link_require(tool->push.workspace, GIT_PLAIN_SINCE, "Git LFS", err)
               ?: inside_run_checked(tool->push.workspace, &step, err);
}

static const char *explain_rejection(struct git_run *run)
{
    const char *report = git_run_line(run);

    if (strstr(report, "\t[rejected]"))
        return "The remote branch has commits that this one lacks, and git_push never forces. Run "
               "`git pull --rebase` and push again; or, if history was rewritten on purpose, push "
               "it as a new branch, or try `git push --force-with-lease`.";
    if (strstr(report, "\t[remote rejected]"))
        return "The remote declined the push; stderr has its reason. If the branch is protected, "
               "use `git switch -c NAME` and push that.";
    return git_remote_advice(run->remote, buf_string(&run->errors))
               ?: "The push failed, perhaps after it had arrived. Pushing again is safe.";
}

/* The push has happened whatever becomes of this, and the next fetch would do as much. */
static void tell_workstation(const struct tool_push *tool, const char *commit)
{
    AUTO_STEP struct inside_step step = target_step(tool->target, "after-push", tool->branch);
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);

    step.commit = commit;
    inside_run(tool->push.workspace, &step, IGNORE_ERROR);
}

/* A push that the remote rejects gives a job's result too, with a note. */
static int reply(struct call *call, struct tool_push *tool, int64_t started_at, struct error *err)
{
    struct git_run *run = &tool->push.sending;
    const char *commit = tool->push.request.updates->new_id;
    struct slice why = slice_trim(buf_slice(&tool->push.explanation));

    if (!tool->push.was_sent)
        return error_set(err, EPERM, "%.*s", (int)why.len, why.data);
    git_reply(call, run->exit_code, buf_slice(&run->output), buf_slice(&run->errors), started_at);
    JSON_SET(call->result, {"branch", json_string(tool->branch)}, {"commit", json_string(commit)},
             {"warning", *tool->warning ? json_string(tool->warning) : NULL},
             {"note", run->exit_code ? json_string(explain_rejection(run)) : NULL});
    if (run->exit_code == 0)
        tell_workstation(tool, commit);
    return 0;
}

static int run_push(struct call *call, struct error *err)
{
    struct rpc_progress progress = {mcp_relay_progress, call->request};
    AUTO_TARGET struct target target = {0};
    int64_t started_at = now_ms();

    int r = rules_check_pushing(err) ?: target_of_call(call, &target, err);
    if (r < 0 || (r = admit_check_writing(target.admission, &target.url, err)) < 0)
        return r;

    struct tool_push tool = {{target.workspace, &target.url, principal_of(call->request)->via,
                              principal_of(call->request)->client, .progress = &progress,
                              .take_objects = take_branch,
                              .lfs_supplier = &(struct lfs_supplier){upload_lfs, &tool}},
                             .target = &target};
    r = choose_branch(&tool, arg_string(call, "branch"), err) ?: push_prepare(&tool.push, err);
    r = r ?: push_carry_out(&tool.push, err) ?: reply(call, &tool, started_at, err);
    push_free(&tool.push);
    return r;
}

const struct tool git_push_tool = {
    .name = "git_push",
    .group = "git",
    .description = "Push a branch with the owner's credentials. Never forces. Plain git push works "
                   "too, and sends tags.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_WORKSPACE_ID, PARAMS_TARGET,
                     {"branch", PARAM_STRING, .description = "Default: the current one."}),
    .run = run_push,
};
