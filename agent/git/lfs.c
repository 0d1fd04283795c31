/* Git-lfs hands each object to this, in lines of JSON, and it takes them to the controller. */
#include "agent/client.h"
#include "agent/git/child.h"
#include "agent/git/helper.h"
#include "lib/base/fs.h"
#include "lib/mcp/rpc.h"

#include <fcntl.h>

#define EVENT_MAX (64 * KIB)
#define PIECE_SIZE (256 * KIB)
#define FAILURE_CODE 1

struct session {
    const struct cli *cli;
    struct stream *lfs;
    char *remote;      /* a name or an address */
    char *url, *spool; /* looked up for the first object, since most sessions get none */
};

static void session_free(struct session *session)
{
    stream_close(session->lfs);
    free(session->remote);
    free(session->url);
    free(session->spool);
}

/* Takes `event`. */
static int tell(const struct session *session, cJSON *event)
{
    AUTO_BUF struct buf line = {0};

    json_print(&line, event);
    cJSON_Delete(event);
    return stream_write_line(session->lfs, buf_slice(&line));
}

static int tell_progress(const struct session *session, const cJSON *object, int64_t done,
                         int64_t latest)
{
    return tell(session,
                JSON_OF({"event", json_string("progress")},
                        {"oid", json_string(json_get_string(object, "oid"))},
                        {"bytesSoFar", json_int(done)}, {"bytesSinceLast", json_int(latest)}));
}

/* Its one line of output, for the caller to free; or NULL. */
static char *ask_git(const char *const *argv)
{
    AUTO_BUF struct buf out = BUF_LIMITED(EVENT_MAX);

    return child_run(argv, &out, IGNORE_ERROR) == 0 ? slice_to_string(slice_trim(buf_slice(&out)))
                                                    : NULL;
}

static const char *url_of(struct session *session, bool uploads)
{
    if (!session->url)
        session->url = ask_git(CHILD_ARGS("git", "remote", "get-url",
                                          uploads ? "--push" : "--no-push", "--", session->remote))
                           ?: xstrdup(session->remote);
    return skip_prefix(session->url, "berth::") ?: session->url;
}

/* Returns 1 with a stream for the object, or 0 if the remote has no need of it. */
static int open_transfer(struct session *session, const char *operation, const cJSON *object,
                         struct stream **broker, struct error *err)
{
    AUTO_JSON cJSON *answer = NULL;
    AUTO_JSON cJSON *params = JSON_OF(
        {"url", json_string(url_of(session, streq(operation, "upload")))},
        {"operation", json_string(operation)}, {"oid", json_string(json_get_string(object, "oid"))},
        {"size", json_int(json_get_int(object, "size", -1))});

    return client_connect(session->cli, broker, err)
               ?: rpc_call(*broker, "berth/git/lfs", params, &answer, err)
                      ?: json_get_bool(answer, "brokered", false);
}

/* From the controller to the file, or with `uploads` the other way. */
static int copy_object(const struct session *session, const cJSON *object, struct stream *broker,
                       int file, bool uploads)
{
    AUTO_FREE char *piece = xmalloc(PIECE_SIZE);
    int64_t size = json_get_int(object, "size", 0);

    for (int64_t done = 0; done < size;) {
        size_t wanted = MIN((size_t)(size - done), PIECE_SIZE);
        ssize_t n = uploads ? read(file, piece, wanted) : stream_read(broker, piece, wanted);

        if (n <= 0)
            return n == 0 ? -ENODATA : uploads ? error_code(errno) : (int)n;
        struct slice bytes = SLICE(piece, (size_t)n);
        done += n;
        int r = (uploads ? stream_write(broker, bytes) : fd_write_all(file, bytes))
                    ?: tell_progress(session, object, done, n);
        if (r < 0)
            return r;
    }
    return 0;
}

static int upload(struct session *session, const cJSON *object, struct error *err)
{
    const char *path = json_get_string(object, "path") ?: "";
    AUTO_BUF struct buf verdict = BUF_LIMITED(EVENT_MAX);
    AUTO_STREAM struct stream *broker = NULL;

    int r = open_transfer(session, "upload", object, &broker, err);
    if (r <= 0)
        return r;
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, "cannot read %s", path);

    /* If the controller stopped listening, it has said why. */
    r = copy_object(session, object, broker, file, true);
    stream_finish(broker);
    if (stream_read_line(broker, &verdict) <= 0)
        return error_sys(err, r ?: EPIPE, "the upload was cut short");
    return verdict.len ? error_set(err, EIO, "%s", buf_string(&verdict) ?: "") : 0;
}

/* Git-lfs moves the file to its store, which must be on the same file system. Returns it open. */
static int make_spool_file(struct session *session, char **path, struct error *err)
{
    if (!session->spool) {
        AUTO_FREE char *git_dir = ask_git(CHILD_ARGS("git", "rev-parse", "--git-common-dir"));

        session->spool = xasprintf("%s/lfs/tmp", git_dir ?: ".git");
    }
    int r = fs_mkdirs(session->spool, 0777, err);
    if (r < 0)
        return r;

    char name[sizeof("0123456789abcdef")];
    AUTO_FREE char *folder = realpath(session->spool, NULL);
    random_hex(name, sizeof(name));
    *path = xasprintf("%s/berth-%s", folder ?: session->spool, name);
    int file = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file < 0 ? error_errno(err, "cannot make %s", *path) : file;
}

/* Git-lfs checks the content against its id. */
static int download(struct session *session, const cJSON *object, cJSON *reply, struct error *err)
{
    AUTO_STREAM struct stream *broker = NULL;
    AUTO_FREE char *path = NULL;

    int r = open_transfer(session, "download", object, &broker, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int file = make_spool_file(session, &path, err);
    if (file < 0)
        return file;
    if ((r = copy_object(session, object, broker, file, false)) < 0) {
        unlink(path);
        return error_sys(err, r, "the download was cut short");
    }
    json_set_string(reply, "path", path);
    return 0;
}

static cJSON *transfer(struct session *session, const cJSON *object, bool uploads)
{
    cJSON *reply = JSON_OF({"event", json_string("complete")},
                           {"oid", json_string(json_get_string(object, "oid"))});
    struct error err;

    if ((uploads ? upload(session, object, &err) : download(session, object, reply, &err)) < 0)
        json_set(reply, "error",
                 JSON_OF({"code", json_int(FAILURE_CODE)}, {"message", json_string(err.message)}));
    return reply;
}

/* Returns 1 to go on, or 0 at the end. */
static int answer_event(struct session *session, struct slice line, struct error *err)
{
    AUTO_JSON cJSON *event = NULL;
    cJSON *reply;

    int r = json_parse(line, &event, err);
    if (r < 0)
        return r;
    const char *name = json_get_string(event, "event");
    if (streq(name, "init") && !session->remote) {
        session->remote = xstrdup(json_get_string(event, "remote") ?: "origin");
        reply = cJSON_CreateObject();
    } else if (session->remote && (streq(name, "upload") || streq(name, "download"))) {
        reply = transfer(session, event, streq(name, "upload"));
    } else {
        return 0;
    }
    r = tell(session, reply);
    return r < 0 ? error_sys(err, r, "cannot answer git-lfs") : 1;
}

static int run_transfers(const struct cli *cli, struct error *err)
{
    CLEANUP(session_free) struct session session = {cli, .lfs = stream_from_stdio()};
    AUTO_BUF struct buf line = BUF_LIMITED(EVENT_MAX);
    int r = 1;

    while (r > 0 && stream_read_line(session.lfs, &line) > 0)
        r = answer_event(&session, buf_slice(&line), err);
    return MIN(r, 0);
}

const struct cli_verb git_lfs_verb = {
    .name = "git-lfs",
    .summary = "Moves Git LFS objects through the Berth controller. Git-lfs runs this.",
    .example = "git lfs pull",
    .hidden = true,
    .run = run_transfers,
};
