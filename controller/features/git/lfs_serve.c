/*
 * A workstation's git-lfs, an object at a time. A download passes straight through. An upload waits
 * in a nameless file until it is known to be the object that the audit trail names.
 */
#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/base/settings.h"
#include "controller/features/git/lfs_api.h"
#include "controller/features/git/run.h"
#include "controller/features/git/serve.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#include <fcntl.h>

#define TRANSFERS_MAX 8 /* as many as git-lfs makes at once */
#define TRANSFER_TIMEOUT_MS ((int64_t)6 * 3600 * 1000)
#define SILENCE_TIMEOUT_MS (300 * 1000)
#define PIECE_SIZE (256 * KIB)
#define DOWNLOADS_ENTRY_MS (60 * 1000)

struct transfer {
    struct mcp_request *request;
    struct workspace *workspace;
    struct git_remote remote;
    struct lfs_object object;
};

static int accept_stream(const struct transfer *transfer, struct stream **client, struct error *err)
{
    buf_puts(&transfer->request->result, "{\"brokered\":true}");
    return mcp_accept(transfer->request, client, err);
}

/* Moves the object's bytes and no more, through `take`. */
static int move_object(struct stream *from, int64_t size,
                       int (*take)(struct slice piece, void *context, struct error *err),
                       void *context, struct error *err)
{
    AUTO_FREE char *piece = xmalloc(PIECE_SIZE);

    while (size > 0) {
        SCOPED_TIMEOUT(SILENCE_TIMEOUT_MS);

        ssize_t n = stream_read(from, piece, MIN((size_t)size, PIECE_SIZE));
        if (n <= 0)
            return error_sys(err, (int)n ?: EPIPE, "the object was cut short");
        int r = take(SLICE(piece, (size_t)n), context, err);
        if (r < 0)
            return r;
        size -= n;
    }
    return 0;
}

static int pass_on(struct slice piece, void *client, struct error *err)
{
    int r = stream_write(client, piece);

    return r < 0 ? error_sys(err, r, "the download was cut short") : 0;
}

/* A checkout may want thousands of objects, so one entry stands for a minute of them. */
static int record_download(const struct transfer *transfer, struct error *err)
{
    struct repository *repository = repository_of(transfer->workspace);
    const struct git_url *url = &transfer->remote.url;
    AUTO_JSON cJSON *detail = JSON_OF({"remote", json_string(url->text)});

    if (git_url_same(url, &repository->lfs_source) && now_ms() < repository->lfs_recorded_until)
        return 0;
    int r = admit_count_request(transfer->workspace, err);
    if (r < 0)
        return r;
    repository->lfs_source = *url;
    repository->lfs_recorded_until = now_ms() + DOWNLOADS_ENTRY_MS;
    audit_record(&(struct audit_event){"workstation", "lfs_download", &transfer->workspace->record,
                                       .detail = detail});
    return 0;
}

static int download(struct transfer *transfer, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    struct stream *client;

    int r = record_download(transfer, err)
                ?: lfs_download(&transfer->remote, &transfer->object, &response, err);
    if (r < 0 || (r = accept_stream(transfer, &client, err)) < 0)
        return r;
    if (move_object(response.body, transfer->object.size, pass_on, client, err) == 0)
        stream_finish(client);
    return 0;
}

struct staged_object {
    int file;
    struct sha256_ctx hash;
};

static int stage_piece(struct slice piece, void *context, struct error *err)
{
    struct staged_object *staged = context;

    int r = git_check_room((int64_t)piece.len, err);
    if (r < 0)
        return r;
    sha256_update(&staged->hash, piece.len, (const uint8_t *)piece.data);
    r = fd_write_all(staged->file, piece);
    return r < 0 ? error_sys(err, r, "cannot keep the object on the host") : 0;
}

static int stage(struct stream *client, const struct lfs_object *object, int file,
                 struct error *err)
{
    struct staged_object staged = {.file = file};
    char oid[SHA256_HEX_SIZE];

    sha256_init(&staged.hash);
    int r = move_object(client, object->size, stage_piece, &staged, err);
    if (r < 0)
        return r;
    digest_sha256_finish(&staged.hash, oid);
    if (!streq(oid, object->oid))
        return error_set(err, EBADMSG, "the content does not match its id; run `git lfs fsck`");
    return 0;
}

/* Returns a descriptor. */
static int open_nameless(int64_t size, struct error *err)
{
    AUTO_FREE char *folder = settings_data_path("git"), *path = xasprintf("%s/lfs-XXXXXX", folder);

    int r = fs_mkdirs(folder, 0700, err) ?: git_check_room(size, err);
    if (r < 0)
        return r;
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return error_errno(err, "cannot make a file in %s", folder);
    unlink(path);
    return file;
}

static int record_upload(const struct transfer *transfer, struct error *err)
{
    AUTO_JSON cJSON *detail = JSON_OF({"remote", json_string(transfer->remote.url.text)},
                                      {"oid", json_string(transfer->object.oid)},
                                      {"size", json_int(transfer->object.size)});

    audit_record(&(struct audit_event){"workstation", "lfs_upload", &transfer->workspace->record,
                                       .detail = detail});
    int r = journal_sync(err);
    return r < 0 ? error_wrap(err, r, "nothing was sent, since it could not be recorded") : 0;
}

static int upload(struct transfer *transfer, struct error *err)
{
    const struct lfs_object *object = &transfer->object;
    AUTO_JSON cJSON *actions = NULL;
    char limit[UNITS_TEXT_SIZE];
    struct stream *client;

    int r = lfs_plan_upload(&transfer->remote, object, &actions, err);
    if (r < 0 || !actions)
        return r ?: buf_puts(&transfer->request->result, "{\"brokered\":false}");
    if (object->size > git_settings.max_push)
        return error_set(err, EFBIG,
                         "it is larger than the owner's limit of %s (BERTH_GIT_MAX_PUSH)",
                         units_format_size(git_settings.max_push, limit));

    AUTO_CLOSE int file = open_nameless(object->size, err);
    if ((r = MIN(file, 0) ?: accept_stream(transfer, &client, err)) < 0)
        return r;
    r = stage(client, object, file, err) ?: record_upload(transfer, err);
    r = r ?: lfs_upload(&transfer->remote, object, actions, file, err);
    if (stream_write_line(client, slice_of(r < 0 ? err->message : "")) == 0)
        stream_finish(client);
    return 0;
}

static int take_turn(const struct workspace *workspace, struct budget_share *turn,
                     struct error *err)
{
    struct budget *transfers = &repository_of(workspace)->lfs_transfers;

    transfers->name = "turns for Git LFS";
    transfers->limit = TRANSFERS_MAX;
    return budget_take(transfers, 1, turn, err);
}

static int open_remote(struct transfer *transfer, const char *asked, bool uploads,
                       struct error *err)
{
    struct git_url url;

    settings_refresh();
    int r = admit_repository(transfer->workspace, asked, &url, err);
    if (r < 0)
        return r;
    r = uploads ? admit_check_writing((enum admission)r, &url, err)
                : admit_check_reading((enum admission)r, err);
    return r ?: git_remote_open(&url, &transfer->remote, err);
}

int serve_lfs(struct mcp_request *request, struct error *err)
{
    struct transfer transfer = {request, .workspace = request->exchange->context};
    struct slice params = request->params, operation = json_member(params, "operation");
    char asked[sizeof(transfer.remote.url.text)], oid[SHA256_HEX_SIZE];
    bool uploads = json_string_is(operation, "upload");
    AUTO_SHARE struct budget_share turn = {0};
    SCOPED_TIMEOUT(TRANSFER_TIMEOUT_MS);

    if (!json_copy_string(json_member(params, "url"), asked, sizeof(asked)) ||
        !json_copy_string(json_member(params, "oid"), oid, sizeof(oid)) ||
        !lfs_parse_object(slice_of(oid), json_member(params, "size"), &transfer.object) ||
        (!uploads && !json_string_is(operation, "download")))
        return mcp_fail(request, MCP_INVALID_PARAMS, err,
                        "that names no transfer of an LFS object");
    int r =
        take_turn(transfer.workspace, &turn, err) ?: open_remote(&transfer, asked, uploads, err);
    if (r == 0)
        r = uploads ? upload(&transfer, err) : download(&transfer, err);
    git_remote_close(&transfer.remote);
    return r;
}
