#include "agent/project/repository.h"

#include "agent/exec/process.h"
#include "agent/exec/report.h"

#define COMPLAINT_BYTES_MAX (4 * KIB)
#define OUTPUT_BYTES_MAX (32 * MIB)

static int fail_with_complaint(struct job *job, struct error *err)
{
    AUTO_BUF struct buf complaint = {0};
    struct slice first = SLICE_NONE;

    report_stream(job, JOB_STDERR, COMPLAINT_BYTES_MAX, &complaint);
    struct slice words = buf_slice(&complaint);
    slice_split(&words, '\n', &first);
    return error_set(err, EIO, "%.*s", SLICE_ARG(first));
}

int repository_query(const char *cwd, const char *const *argv, struct buf *out, struct error *err)
{
    AUTO(job_abandon) struct job *job = NULL;

    out->max = OUTPUT_BYTES_MAX;
    int r = process_capture(&(struct process_spec){JOB_PRIVATE, .argv = argv, .cwd = cwd}, &job,
                            out, err);
    if (r == -ENOPKG)
        return error_set(err, r, "this image has no git; install it, or use another image");
    r = buf_check(out, "git's list of files", err) ?: r;
    return r == 0 && job->exit_code ? fail_with_complaint(job, err) : r;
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
    AUTO_BUF struct buf top = {0};

    int r = path_parse(arg_string(call, "cwd"), NULL, &repository->cwd, err)
                ?: repository_query(repository->cwd.real, GIT_QUERY("rev-parse", "--show-toplevel"),
                                    &top, err);
    *repository->top = '\0';
    slice_copy(slice_head(buf_slice(&top), top.len - 1), repository->top, sizeof(repository->top));
    if (r == -EIO || (r == 0 && !*repository->top))
        return error_set(err, ENOENT, "git cannot work in %s (%s); pass cwd, or run git init",
                         repository->cwd.real, r ? err->message : "it has no working tree");
    return r ?: resolve_links(&repository->cwd, err);
}
