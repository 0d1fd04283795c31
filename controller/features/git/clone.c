#include "controller/features/git/clone.h"

#include "controller/features/git/inside.h"
#include "controller/features/git/mirror.h"

int clone_plan(struct record *record, const char *url, const char *branch, struct error *err)
{
    AUTO_REMOTE struct git_remote remote = {0};
    struct git_url parsed;

    if (!url)
        return branch ? error_set(err, EINVAL, "branch needs repository_url") : 0;
    if (git_url_parse(url, &parsed, err) < 0)
        return error_wrap(err, EINVAL, "repository_url");
    int r = git_remote_open(&parsed, &remote, err) ?: branch ? git_check_branch(branch, err) : 0;
    if (r < 0)
        return r;
    record_set(&record->repository_url, parsed.text);
    record_set(&record->branch, branch);
    record->cloning = true;
    return 0;
}

bool clone_is_same_repository(const char *a, const char *b)
{
    struct git_url first, second;
    struct error ignored;

    return git_url_parse(a, &first, &ignored) == 0 && git_url_parse(b, &second, &ignored) == 0 &&
           git_url_same(&first, &second);
}

/* As with git clone, a tag will do. In an empty repository any name does. */
static int check_branch_exists(const struct mirror *mirror, const char *branch, struct error *err)
{
    AUTO_FREE char *head = xasprintf("refs/heads/%s", branch);
    AUTO_FREE char *tag = xasprintf("refs/tags/%s", branch);
    AUTO_RUN struct git_run found = {GIT_ARGS("show-ref", "--quiet", "--", head, tag),
                                     .repository = mirror->path};
    AUTO_RUN struct git_run recent = {GIT_ARGS("for-each-ref", "--count=10",
                                               "--sort=-committerdate",
                                               "--format=%(refname:lstrip=2)", "refs/heads"),
                                      .repository = mirror->path};

    int r = git_run(&found, err);
    if (r < 0 || found.exit_code == 0)
        return r;
    if ((r = git_run_checked(&recent, err)) < 0 || !recent.output.len)
        return r;
    return error_set(err, ENOENT,
                     "branch: the repository has no branch %s. To begin a new one, use `git switch "
                     "-c` in a clone of another. The latest, up to ten, are:\n%s",
                     branch, git_run_line(&recent));
}

int clone_download(struct workspace *workspace, const struct rpc_progress *progress,
                   struct error *err)
{
    struct record *record = &workspace->record;
    AUTO_MIRROR struct mirror mirror = {0};
    struct git_url url;

    if (!record->cloning)
        return 0;
    int r = mirror_recorded_url(workspace, &url, err)
                ?: mirror_update(workspace, &url, progress, &mirror, err);
    if (r == 0 && !record->branch)
        r = mirror_default_branch(&mirror, &record->branch, err);
    return r ?: check_branch_exists(&mirror, record->branch, err);
}

int clone_check_out(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    struct record *record = &workspace->record;
    struct git_url url;
    AUTO_STEP struct inside_step step = {"clone", &url, record->branch, .progress = progress};

    if (!record->cloning)
        return 0;
    int r = mirror_recorded_url(workspace, &url, err);
    if (r < 0)
        return r;

    AUTO_FREE char *mirror = mirror_path(workspace, &url);
    workspace->git.just_fetched++;
    r = mirror_object_format(mirror, &step.object_format, err)
            ?: inside_run_checked(workspace, &step, err);
    workspace->git.just_fetched--;
    if (r < 0)
        return error_wrap(err, r, "the clone failed");

    inside_copy_warning(slice_of(step.output), workspace->git.warning);
    record->cloning = false;
    return record_save(record, err);
}
