/* A push: of one branch, under its own name, to the recorded remote. It never forces or deletes. */
#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/features/git/inside.h"
#include "controller/features/git/staging.h"

#define QUERY_TIMEOUT_MS (120 * 1000)

struct push {
    struct call *call;
    struct workspace *workspace;
    const struct git_url *url;
    struct rpc_progress progress;
    int64_t started_at;
    char branch[GIT_BRANCH_MAX + 1];
    char warning[GIT_WARNING_MAX];
};

/* The workstation names the branch on a first line, and adds what it is uneasy about. */
static int choose_branch(struct push *push, struct error *err)
{
    const char *asked = arg_string(push->call, "branch");
    AUTO_STEP struct inside_step step = {"before-push", push->url, .branch = asked};
    struct slice name = slice_of("");
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);

    int r = asked ? git_check_branch(asked, err) : 0;
    if (r < 0 || (r = inside_run_checked(push->workspace, &step, err)) < 0)
        return r;
    struct slice rest = slice_of(step.output);
    slice_split(&rest, '\n', &name);
    inside_copy_warning(rest, push->warning);
    slice_copy(asked ? slice_of(asked) : name, push->branch, sizeof(push->branch));
    return git_check_branch(push->branch, err);
}

static int check_not_moved(const struct push *push, const struct mirror *mirror, struct error *err)
{
    const char *now = mirror->remote.url.text;

    if (git_url_same(push->url, &mirror->remote.url))
        return 0;
    return error_set(err, EPERM,
                     "%s has moved, and a push goes only to the recorded remote; the owner can run "
                     "`berth workspace set-remote %s %s`",
                     push->url->text, push->workspace->record.name, now);
}

static const char *explain_rejection(struct git_run *run)
{
    const char *report = git_run_line(run);

    if (strstr(report, "\t[rejected]"))
        return "The remote branch has commits that this one lacks, and git_push never forces. Run "
               "`git pull --rebase` and push again; or, if history was rewritten on purpose, push "
               "it as a new branch.";
    if (strstr(report, "\t[remote rejected]"))
        return "The remote declined the push; stderr has its reason. If the branch is protected, "
               "use `git switch -c NAME` and push that.";
    return git_remote_advice(run->remote, buf_string(&run->errors))
               ?: "The push failed, perhaps after it had arrived. Pushing again is safe.";
}

/* The push has happened whatever becomes of this, and the next fetch would do as much. */
static void tell_workstation(const struct push *push, const char *commit)
{
    AUTO_STEP struct inside_step step = {"after-push", push->url, push->branch, .commit = commit};
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);

    inside_run(push->workspace, &step, IGNORE_ERROR);
}

static int record_intent(const struct push *push, const struct staging *staging, struct error *err)
{
    AUTO_JSON cJSON *detail = JSON_OF({"remote", json_string(push->url->text)},
                                      {"ref", json_format("refs/heads/%s", push->branch)},
                                      {"old", json_string(staging->old_commit)},
                                      {"new", json_string(staging->new_commit)});

    audit_record(&(struct audit_event){principal_of(push->call->request)->via, "push",
                                       &push->workspace->record, .detail = detail});
    int r = journal_sync(err);
    return r < 0 ? error_wrap(err, r, "nothing was pushed, since it could not be recorded") : 0;
}

static int send_staged(const struct push *push, const struct git_remote *remote,
                       const struct staging *staging, struct error *err)
{
    AUTO_FREE char *refspec = xasprintf("%s:refs/heads/%s", staging->new_commit, push->branch);
    AUTO_RUN struct git_run run = {
        GIT_ARGS("push", "--porcelain", "--progress", "--", remote->url.text, refspec),
        staging->path, remote, .progress = &push->progress};

    int r = git_run(&run, err);
    if (r < 0)
        return error_wrap(err, r, "the push may or may not have arrived; git_fetch will show");
    git_reply(push->call, run.exit_code, buf_slice(&run.output), buf_slice(&run.errors),
              push->started_at);
    JSON_SET(push->call->result, {"branch", json_string(push->branch)},
             {"commit", json_string(staging->new_commit)},
             {"warning", *push->warning ? json_string(push->warning) : NULL},
             {"note", run.exit_code ? json_string(explain_rejection(&run)) : NULL});
    if (run.exit_code == 0)
        tell_workstation(push, staging->new_commit);
    return 0;
}

int push_branch(struct call *call, struct workspace *workspace, const struct git_url *url,
                struct error *err)
{
    struct push push = {
        call, workspace, url, {mcp_relay_progress, call->request}, .started_at = now_ms()};
    AUTO_MIRROR struct mirror mirror = {0};
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;
    AUTO_STAGING struct staging staging = {0};

    int r = choose_branch(&push, err) ?: git_remote_check_push(url, push.branch, err);
    r = r ?: mirror_update(workspace, url, &push.progress, &mirror, err);
    r = r ?: check_not_moved(&push, &mirror, err) ?: mirror_lock(workspace, &held, err);
    r = r ?: staging_fill(workspace, &mirror, push.branch, &push.progress, &staging, err);
    r = r ?: lfs_check(&staging, err) ?: record_intent(&push, &staging, err);
    return r ?: send_staged(&push, &mirror.remote, &staging, err);
}
