#include "controller/features/git/staging.h"

#include "lib/base/units.h"

/* While it packs, upload-pack sends a sign of life every few seconds. */
#define SILENCE_TIMEOUT_MS (120 * 1000)

struct transfer {
    struct stream *workstation, *git;
    struct fiber_group directions;
    int result;
};

static int pass_on_some(struct transfer *transfer, int64_t *total)
{
    struct slice bytes;
    SCOPED_TIMEOUT(SILENCE_TIMEOUT_MS);

    int r = stream_peek(transfer->workstation, &bytes);
    if (r < 0 || !bytes.len)
        return r;
    if ((*total += (int64_t)bytes.len) > git_settings.max_push)
        return -EFBIG;
    r = stream_write(transfer->git, bytes);
    buf_consume(&transfer->workstation->unread, bytes.len);
    return r ?: 1;
}

static void pass_objects(void *argument)
{
    struct transfer *transfer = argument;
    int64_t total = 0;

    while ((transfer->result = pass_on_some(transfer, &total)) > 0)
        continue;
    stream_finish(transfer->git);
}

static void pass_requests(void *argument)
{
    struct transfer *transfer = argument;

    stream_copy(transfer->git, transfer->workstation);
}

/* If the stream merely breaks, git has the better words for it. */
static int talk_to_workstation(struct stream *git, void *workstation, struct error *err)
{
    struct transfer transfer = {.workstation = workstation, .git = git};
    char limit[UNITS_TEXT_SIZE];

    fiber_start(&transfer.directions, pass_objects, &transfer);
    fiber_start(&transfer.directions, pass_requests, &transfer);
    int r = fiber_group_wait(&transfer.directions, 1);
    fiber_group_stop(&transfer.directions);
    if (transfer.result == -EFBIG)
        return error_set(err, EFBIG,
                         "they are larger than the owner's limit of %s (BERTH_GIT_MAX_PUSH); take "
                         "large files out of them, or push fewer at a time",
                         units_format_size(git_settings.max_push, limit));
    if (r < 0 || transfer.result == -ETIMEDOUT)
        return error_sys(err, r ?: ETIMEDOUT, "the transfer stopped");
    return 0;
}

static int receive(struct workspace *workspace, const char *path, const char *ref,
                   const struct rpc_progress *progress, struct error *err)
{
    AUTO_FREE char *refspec = xasprintf("%s:" STAGED_REF, ref);
    AUTO_STREAM struct stream *workstation = NULL;
    AUTO_RUN struct git_run run = {
        GIT_ARGS("-c", "fetch.fsckObjects=true", "fetch", "--progress", "--no-tags", "--no-auto-gc",
                 "--no-recurse-submodules", "--no-write-fetch-head", GIT_TALK_URL, refspec),
        path, .progress = progress, .talk = talk_to_workstation, .talks_as_remote = true};

    int r = link_open_stream(workspace, "berth/git/upload-pack", NULL, &workstation, NULL, err);
    run.context = workstation;
    return r ?: git_run_checked(&run, err);
}

/* Leaves *commit NULL if there is no such ref. */
static int look_up(const char *path, const char *ref, char **commit, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("show-ref", "--verify", "--hash", ref),
                                   .repository = path};

    int r = git_run(&run, err);
    if (r == 0 && run.exit_code == 0)
        *commit = xstrdup(git_run_line(&run));
    return r;
}

int staging_fill(struct workspace *workspace, const struct mirror *mirror, const char *branch,
                 const struct rpc_progress *progress, struct staging *staging, struct error *err)
{
    AUTO_STAGING struct staging made = {.path = xasprintf("%s.push", mirror->path)};
    AUTO_FREE char *ref = xasprintf("refs/heads/%s", branch);
    AUTO_RUN struct git_run borrow = {.argv = GIT_ARGS("clone", "--bare", "--shared", "--quiet",
                                                       "--template=", mirror->path, made.path)};

    int r = mirror_object_format(mirror->path, &borrow.object_format, err);
    r = r ?: mirror_remove(made.path, err) ?: git_run_checked(&borrow, err);
    if (r == 0 && (r = receive(workspace, made.path, ref, progress, err)) < 0)
        return error_wrap(err, r, "cannot take the commits of %s from the workspace", branch);
    r = r ?: look_up(made.path, ref, &made.old_commit, err);
    r = r ?: look_up(made.path, STAGED_REF, &made.new_commit, err);
    if (r < 0)
        return r;

    /* Git only warns when it declines a shallow history. */
    if (!made.new_commit)
        return error_set(err, EINVAL,
                         "%s is a shallow history that does not rest on the remote's commits; run "
                         "`git fetch --unshallow` from where it came, and push again",
                         branch);
    *staging = TAKE_VALUE(made, (struct staging){0});
    return 0;
}

void staging_close(struct staging *staging)
{
    if (staging->path)
        mirror_remove(staging->path, IGNORE_ERROR);
    free(staging->path);
    free(staging->old_commit);
    free(staging->new_commit);
}
