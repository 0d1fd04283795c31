#include "controller/features/git/clone.h"

#include "controller/features/git/inside.h"
#include "controller/features/git/mirror.h"

/* Such as "shop-main". */
char *clone_suggest_name(const cJSON *arguments)
{
    const char *branch = json_get_string(arguments, "branch");
    struct slice rest = slice_of(json_get_string(arguments, "repository_url")), part;
    struct slice last = SLICE_NONE;

    if (!rest.data)
        return NULL;
    while (slice_split(&rest, '/', &part))
        last = part.len ? part : last;
    if (slice_ends_with(last, ".git"))
        last.len -= strlen(".git");

    AUTO_FREE char *words = xasprintf("%.*s%s%s", SLICE_ARG(last), branch ? "-" : "", branch ?: "");
    return workspace_name_from(words) ?: xstrdup("repository");
}

static int check_same(const struct workspace *existing, const struct git_url *url,
                      const char *branch, struct error *err)
{
    struct git_url recorded;

    if (mirror_recorded_url(existing, &recorded, err) < 0 || !git_url_same(url, &recorded))
        return workspace_refuse_different(existing, "repository_url", err);
    if (branch && !streq(branch, repository_of(existing)->branch))
        return workspace_refuse_different(existing, "branch", err);
    return 0;
}

int clone_plan(cJSON *arguments, const struct workspace *existing,
               UNUSED const struct principal *principal, struct error *err)
{
    const char *url = json_get_string(arguments, "repository_url");
    const char *branch = json_get_string(arguments, "branch");
    AUTO_REMOTE struct git_remote remote = {0};
    struct git_url parsed;

    if (!url)
        return branch ? error_set(err, EINVAL, "branch needs repository_url") : 0;
    if (git_url_parse(url, &parsed, err) < 0)
        return error_wrap(err, EINVAL, "repository_url");
    int r = git_remote_open(&parsed, &remote, err) ?: branch ? git_check_branch(branch, err) : 0;
    if (r < 0 || existing)
        return r ?: check_same(existing, &parsed, branch, err);
    json_set_string(arguments, "repository_url", parsed.text);
    json_set_bool(arguments, "clone", true);
    return 0;
}

/* A workspace that is adopted has a repository and no clone. */
int clone_record(struct workspace *workspace, const cJSON *arguments, struct error *err)
{
    const char *url = json_get_string(arguments, "repository_url");
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    if (!url)
        return 0;
    next.filling |= json_get_bool(arguments, "clone", false);
    return workspace_update(workspace, &next, err)
               ?: repository_record(workspace, url, json_get_string(arguments, "branch"), err);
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
    const struct repository *repository = repository_of(workspace);
    AUTO_FREE char *usual = NULL;
    AUTO_MIRROR struct mirror mirror = {0};
    struct git_url url;

    if (!workspace->record.filling || !repository->url)
        return 0;
    int r = mirror_recorded_url(workspace, &url, err)
                ?: mirror_update(workspace, &url, progress, &mirror, err);
    if (r == 0 && !repository->branch)
        r = mirror_default_branch(&mirror, &usual, err)
                ?: repository_record(workspace, repository->url, usual, err);
    return r ?: check_branch_exists(&mirror, repository->branch, err);
}

int clone_check_out(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err)
{
    struct repository *repository = repository_of(workspace);
    struct git_url url;
    AUTO_STEP struct inside_step step = {"clone", &url, repository->branch, .progress = progress,
                                         .just_fetched = true};

    if (!workspace->record.filling || !repository->url)
        return 0;
    int r = mirror_recorded_url(workspace, &url, err);
    if (r < 0)
        return r;

    AUTO_FREE char *mirror = mirror_path(workspace, &url);
    r = mirror_object_format(mirror, &step.object_format, err)
            ?: inside_run_checked(workspace, &step, err);
    if (r < 0)
        return error_wrap(err, r, "the clone failed");

    inside_copy_warning(slice_of(step.output), repository->warning);
    return 0;
}
