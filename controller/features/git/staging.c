#include "controller/features/git/staging.h"

#include "lib/base/units.h"

#define STAGED_REF "refs/berth/staged"

/* While it packs, upload-pack sends a sign of life every few seconds. A push sends none. */
#define FETCH_SILENCE_MS (120 * 1000)
#define PACK_SILENCE_MS (1800 * 1000)

struct transfer {
    struct stream *workstation, *git;
    int64_t silence_ms;
    struct fiber_group directions;
    int result;
};

static int pass_on_some(struct transfer *transfer, int64_t *total)
{
    struct slice bytes;
    SCOPED_TIMEOUT(transfer->silence_ms);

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
static int end_transfer(struct transfer *transfer, int waited, struct error *err)
{
    char limit[UNITS_TEXT_SIZE];

    fiber_group_stop(&transfer->directions);
    if (transfer->result == -EFBIG)
        return error_set(err, EFBIG,
                         "they are larger than the owner's limit of %s (BERTH_GIT_MAX_PUSH); take "
                         "large files out of them, or push fewer at a time",
                         units_format_size(git_settings.max_push, limit));
    if (waited < 0 || transfer->result == -ETIMEDOUT)
        return error_sys(err, waited ?: ETIMEDOUT, "the transfer stopped");
    return 0;
}

static int talk_to_upload_pack(struct stream *git, void *workstation, struct error *err)
{
    struct transfer transfer = {workstation, git, .silence_ms = FETCH_SILENCE_MS};

    fiber_start(&transfer.directions, pass_objects, &transfer);
    fiber_start(&transfer.directions, pass_requests, &transfer);
    return end_transfer(&transfer, fiber_group_wait(&transfer.directions, 1), err);
}

/* Only git can tell where a pack ends. It resets the stream if it gives up before that. */
static int feed_pack(struct stream *git, void *workstation, struct error *err)
{
    struct transfer transfer = {workstation, git, .silence_ms = PACK_SILENCE_MS};

    fiber_start(&transfer.directions, pass_objects, &transfer);
    stream_discard(git);
    return end_transfer(&transfer, fiber_status(), err);
}

int staging_fetch(const struct staging *staging, struct stream *workstation,
                  struct ref_update *update, const struct rpc_progress *progress, struct error *err)
{
    AUTO_FREE char *refspec = xasprintf("%s:" STAGED_REF, update->ref);
    AUTO_RUN struct git_run fetch = {
        GIT_ARGS("-c", "fetch.fsckObjects=true", "fetch", "--progress", "--no-tags", "--no-auto-gc",
                 "--no-recurse-submodules", "--no-write-fetch-head", GIT_TALK_URL, refspec),
        staging->path,
        .progress = progress,
        .stores = true,
        .talk = talk_to_upload_pack,
        .context = workstation,
        .talks_as_remote = true};
    AUTO_RUN struct git_run staged = {GIT_ARGS("show-ref", "--verify", "--hash", STAGED_REF),
                                      .repository = staging->path};

    int r = git_run_checked(&fetch, err) ?: git_run(&staged, err);
    if (r < 0)
        return r;

    /* Git only warns when it declines a shallow history. */
    if (staged.exit_code ||
        !slice_copy(slice_of(git_run_line(&staged)), update->new_id, GIT_ID_SIZE))
        return error_set(err, EINVAL,
                         "it is a shallow history that does not rest on the remote's commits; run "
                         "`git fetch --unshallow` from where it came, and push again");
    return 0;
}

int staging_take_pack(const struct staging *staging, struct stream *workstation, struct error *err)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("index-pack", "--stdin", "--strict", "--fix-thin"),
                                   staging->path, .stores = true, .talk = feed_pack,
                                   .context = workstation};

    int r = git_run_checked(&run, err);
    return r < 0 ? error_wrap(err, r, "cannot take the commits from the workspace") : 0;
}

int staging_check_whole(const struct staging *staging, struct slice tips, struct error *err)
{
    AUTO_RUN struct git_run run = {
        GIT_ARGS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--branches", "--tags"),
        staging->path, .input = tips};

    int r = tips.len ? git_run_checked(&run, err) : 0;
    return r < 0 ? error_wrap(err, r, "the commits do not rest on the remote's") : 0;
}

struct slice staging_remote_id(const struct staging *staging, const char *ref)
{
    AUTO_FREE char *ending = xasprintf(" %s\n", ref);
    struct slice refs = buf_slice(&staging->refs);
    const char *end = memmem(refs.data, refs.len, ending, strlen(ending)), *start = end;

    if (!end)
        return slice_of("");
    while (start > refs.data && start[-1] != '\n')
        start--;
    return SLICE(start, (size_t)(end - start));
}

int staging_open(const struct mirror *mirror, struct staging *staging, struct error *err)
{
    AUTO_STAGING struct staging made = {.path = xasprintf("%s.push", mirror->path)};
    AUTO_RUN struct git_run borrow = {
        GIT_ARGS("clone", "--bare", "--shared", "--quiet", "--template=", mirror->path, made.path),
        .stores = true};

    int r = mirror_object_format(mirror->path, &borrow.object_format, err);
    r = r ?: mirror_remove(made.path, err) ?: git_run_checked(&borrow, err);
    if (r == 0 && (r = mirror_list_refs(made.path, &made.refs, err)) == 0)
        *staging = TAKE_VALUE(made, (struct staging){0});
    return r;
}

void staging_close(struct staging *staging)
{
    if (staging->path)
        mirror_remove(staging->path, IGNORE_ERROR);
    free(staging->path);
    buf_free(&staging->refs);
}
