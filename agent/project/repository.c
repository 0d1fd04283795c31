#include "agent/project/repository.h"

#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "lib/io/stream.h"

#define COMPLAINT_BYTES_MAX (4 * KIB)
#define ENTRY_BYTES_MAX (2 * PATH_MAX)

static int fail_with_complaint(struct job *job, struct error *err)
{
    AUTO_BUF struct buf complaint = {0};
    struct slice first = SLICE_NONE;

    report_stream(job, JOB_STDERR, COMPLAINT_BYTES_MAX, &complaint);
    struct slice words = buf_slice(&complaint);
    slice_split(&words, '\n', &first);
    return error_set(err, EIO, "%.*s", SLICE_ARG(first));
}

static int start(const char *cwd, const char *const *argv, struct job **job, struct stream **output,
                 struct error *err)
{
    AUTO_CLOSE int theirs = stream_pair(output);
    struct process_spec spec = {JOB_PRIVATE, .argv = argv, .cwd = cwd, .fds[1] = theirs};

    int r = theirs < 0 ? error_sys(err, theirs, "cannot run git") : process_start(&spec, job, err);
    if (r == -ENOPKG)
        return error_set(err, r, "this image has no git; install it, or use another image");
    return r;
}

/* The last entry needs no NUL. */
static int read_entries(struct stream *output, void (*take)(struct slice entry, void *context),
                        void *context)
{
    AUTO_BUF struct buf entry = BUF_LIMITED(ENTRY_BYTES_MAX);
    struct slice bytes;
    int r;

    while ((r = stream_peek(output, &bytes)) >= 0 && bytes.len) {
        size_t len = strnlen(bytes.data, bytes.len);

        if ((r = buf_append(&entry, slice_head(bytes, len))) < 0)
            return r;
        buf_consume(&output->unread, MIN(len + 1, bytes.len));
        if (len < bytes.len) {
            take(buf_slice(&entry), context);
            buf_clear(&entry);
        }
    }
    if (r >= 0 && entry.len)
        take(buf_slice(&entry), context);
    return MIN(r, 0);
}

int repository_list(const char *cwd, const char *const *argv,
                    void (*take)(struct slice entry, void *context), void *context,
                    struct error *err)
{
    AUTO_STREAM struct stream *output = NULL;
    AUTO(job_abandon) struct job *job = NULL;

    int r = start(cwd, argv, &job, &output, err);
    if (r < 0)
        return r;
    r = read_entries(output, take, context) ?: job_await(job);
    if (r < 0)
        return error_sys(err, r, "git did not finish");
    return job->exit_code == 0 ? 0 : fail_with_complaint(job, err);
}

static void take_top(struct slice line, void *context)
{
    struct repository *repository = context;

    slice_copy(slice_head(line, line.len - 1), repository->top, sizeof(repository->top));
}

/* To git, a path that goes through a link names the link. */
static int resolve_links(struct path *folder, struct error *err)
{
    char real[PATH_MAX];

    if (!realpath(folder->real, real))
        return error_errno(err, "cannot find %s", folder->real);
    memcpy(folder->real, real, strlen(real) + 1);
    return 0;
}

int repository_find(const struct call *call, struct repository *repository, struct error *err)
{
    *repository->top = '\0';
    int r = path_parse(arg_string(call, "cwd"), NULL, &repository->cwd, err)
                ?: repository_list(repository->cwd.real, GIT_QUERY("rev-parse", "--show-toplevel"),
                                   take_top, repository, err);
    if (r == -EIO || (r == 0 && !*repository->top))
        return error_set(err, ENOENT, "git cannot work in %s (%s); pass cwd, or run git init",
                         repository->cwd.real, r ? err->message : "it has no working tree");
    return r ?: resolve_links(&repository->cwd, err);
}
