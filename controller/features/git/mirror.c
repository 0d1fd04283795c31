#include "controller/features/git/mirror.h"

#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/base/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define REDIRECTS_MAX 3

static char *folder_of(const char *workspace_id)
{
    return xasprintf("%s/git/%s", settings.data_dir, workspace_id);
}

char *mirror_path(const struct workspace *workspace, const struct git_url *url)
{
    AUTO_FREE char *folder = folder_of(workspace->record.id);
    AUTO_FREE char *identity = xasprintf("%s/%s", url->origin, url->repository);
    char hex[SHA256_HEX_SIZE];

    digest_sha256_hex(slice_of(identity), hex);
    return xasprintf("%s/%.32s.git", folder, hex);
}

void mirror_close(struct mirror *mirror)
{
    free(TAKE_PTR(mirror->path));
    git_remote_close(&mirror->remote);
}

int mirror_recorded_url(const struct workspace *workspace, struct git_url *url, struct error *err)
{
    const struct record *record = &workspace->record;

    if (!repository_of(workspace)->url)
        return error_set(err, ENOENT,
                         "%s was made without repository_url, so it has no remote. Give cwd "
                         "for a repository that was cloned inside, or the owner can "
                         "run `berth workspace set-remote %s URL`",
                         record->name, record->name);
    return git_url_parse(repository_of(workspace)->url, url, err);
}

static int remove_tree(void *path, UNUSED struct error *err)
{
    return tree_remove(AT_FDCWD, path);
}

int mirror_remove(const char *path, struct error *err)
{
    SCOPED_SHIELD();

    int r = fiber_offload(remove_tree, (void *)path, err);
    return r < 0 ? error_sys(err, r, "cannot delete %s", path) : 0;
}

int mirrors_erase(const char *workspace_id, const char *spared, struct error *err)
{
    AUTO_FREE char *folder = folder_of(workspace_id);
    AUTO(closedir) DIR *mirrors = spared ? opendir(folder) : NULL;
    int r = spared ? 0 : mirror_remove(folder, err);

    for (const struct dirent *entry; r == 0 && mirrors && (entry = readdir(mirrors));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);

        if (*entry->d_name != '.' && !streq(path, spared))
            r = mirror_remove(path, err);
    }
    return r;
}

void mirrors_sweep(void)
{
    AUTO_FREE char *root = folder_of("");
    AUTO(closedir) DIR *folders = opendir(root);
    struct error err;

    for (const struct dirent *entry; folders && (entry = readdir(folders));)
        if (workspace_is_uuid(entry->d_name) && !workspace_by_id(entry->d_name) &&
            mirrors_erase(entry->d_name, NULL, &err) < 0)
            log_line("%s", err.message);
}

int mirror_object_format(const char *path, const char **format, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("rev-parse", "--show-object-format"),
                                   .repository = path};

    int r = git_run_checked(&run, err);
    if (r == 0)
        *format = streq(git_run_line(&run), "sha256") ? "sha256" : "sha1";
    return r;
}

int mirror_list_refs(const char *path, struct buf *refs, struct error *err)
{
    AUTO_RUN struct git_run run = {
        GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"),
        .repository = path};

    int r = git_run_checked(&run, err);
    if (r == 0)
        *refs = TAKE_VALUE(run.output, (struct buf){0});
    return r;
}

static int clone_into(const char *path, const struct git_remote *remote, const char *object_format,
                      const struct rpc_progress *progress, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("clone", "--bare", "--quiet", "--progress",
                                            "--template=", "--", remote->url.text, path),
                                   .remote = remote, .progress = progress,
                                   .object_format = object_format, .stores = true};

    return mirror_remove(path, err) ?: fs_mkdirs(path, 0700, err) ?: git_run_checked(&run, err);
}

/* A repository with no commit has no id whose length would show its format. */
static int correct_format_if_empty(const char *path, struct git_remote *remote, struct error *err)
{
    AUTO_RUN struct git_run refs = {GIT_ARGS("for-each-ref", "--count=1"), .repository = path};

    int r = git_run_checked(&refs, err);
    if (r < 0 || refs.output.len || (r = git_remote_uses_sha256(remote, err)) <= 0)
        return r;
    return clone_into(path, remote, "sha256", NULL, err);
}

/* Under another name until it is whole. */
static int clone_afresh(struct mirror *mirror, const struct rpc_progress *progress,
                        struct error *err)
{
    AUTO_FREE char *partial = xasprintf("%s.new", mirror->path);

    int r = mirror_remove(mirror->path, err)
                ?: clone_into(partial, &mirror->remote, NULL, progress, err);
    r = r ?: correct_format_if_empty(partial, &mirror->remote, err);
    if (r == 0 && rename(partial, mirror->path) < 0)
        r = error_errno(err, "cannot make %s", mirror->path);
    if (r < 0)
        mirror_remove(partial, IGNORE_ERROR);
    return r;
}

/* What a fetch, or the repacking after it, leaves when it is stopped or fails. */
static void remove_partial_packs(const struct mirror *mirror)
{
    CLEANUP(globfree) glob_t found = {0};

    if (fs_glob(mirror->path, "objects/pack/{tmp_,.tmp-}*", GLOB_BRACE, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            mirror_remove(found.gl_pathv[i], IGNORE_ERROR);
}

static int fetch(struct mirror *mirror, const struct rpc_progress *progress, struct error *err)
{
    AUTO_RUN struct git_run run = {
        GIT_ARGS("fetch", "--progress", "--prune", "--no-write-fetch-head", "--",
                 mirror->remote.url.text, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"),
        mirror->path, &mirror->remote, .progress = progress, .stores = true};

    if (access(mirror->path, F_OK) < 0)
        return clone_afresh(mirror, progress, err);
    int r = git_run_checked(&run, err);
    if (r < 0)
        remove_partial_packs(mirror);

    /* What a power cut leaves behind; or the remote was made anew, with the other kind of ids. */
    const char *complaint = buf_string(&run.errors);
    if (r == -EIO &&
        (strstr(complaint, ".lock'") || strstr(complaint, "not a git repository") ||
         strstr(complaint, "bad object") || strstr(complaint, "mismatched algorithms")))
        return clone_afresh(mirror, progress, err);
    return r;
}

int mirror_lock(struct workspace *workspace, struct fiber_lock **held, struct error *err)
{
    int r = fiber_lock(&repository_of(workspace)->mirrors);

    if (r < 0)
        return error_sys(err, r, "another fetch or push of %s is at work", workspace->record.name);
    *held = &repository_of(workspace)->mirrors;
    return 0;
}

int mirror_update(struct workspace *workspace, const struct git_url *url,
                  const struct rpc_progress *progress, struct mirror *mirror, struct error *err)
{
    AUTO_MIRROR struct mirror updated = {.path = mirror_path(workspace, url)};
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;

    int r = mirror_lock(workspace, &held, err) ?: git_remote_open(url, &updated.remote, err);
    if (r < 0)
        return r;
    r = fetch(&updated, progress, err);
    for (int i = 0; i < REDIRECTS_MAX && r == -EIO && git_remote_was_redirected(err->message); i++)
        r = git_remote_follow(&updated.remote, err) ?: fetch(&updated, progress, err);
    if (r < 0)
        return error_wrap(err, r, "cannot fetch %s", url->text);
    *mirror = TAKE_VALUE(updated, (struct mirror){0});
    return 0;
}

int mirror_default_branch(const struct mirror *mirror, char **branch, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("symbolic-ref", "--quiet", "HEAD"),
                                   .repository = mirror->path};

    int r = git_run(&run, err);
    const char *name = skip_prefix(git_run_line(&run), "refs/heads/") ?: "main";
    if (r == 0 && (r = git_check_branch(name, err)) == 0)
        *branch = xstrdup(name);
    return r;
}
