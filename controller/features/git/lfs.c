/* Git LFS. The broker carries git's objects alone, and a pointer is no use without its file. */
#include "controller/features/git/staging.h"
#define POINTER_START "version https://git-lfs.github.com/spec/v1\n"
#define POINTER_MAX 1024 /* by the specification */
#define HEADING_MAX (8 * KIB)

static int skip(struct stream *git, int64_t count)
{
    char piece[POINTER_MAX];

    while (count > 0) {
        ssize_t n = stream_read(git, piece, (size_t)MIN(count, POINTER_MAX));
        if (n <= 0)
            return (int)n ?: -EPIPE;
        count -= n;
    }
    return 0;
}

/* Each object comes as "SIZE PATH", its bytes, and a newline. */
static int look_for_pointers(struct stream *git, UNUSED void *unused, struct error *err)
{
    AUTO_BUF struct buf heading = BUF_LIMITED(HEADING_MAX);
    char start[sizeof(POINTER_START) - 1];
    int r;

    while ((r = stream_read_line(git, &heading)) > 0) {
        struct slice path = buf_slice(&heading), number = SLICE_NONE;
        int64_t size;

        slice_split(&path, ' ', &number);
        if ((r = slice_to_int(number, 0, INT32_MAX, &size)) < 0)
            break;
        size_t len = MIN((size_t)size, sizeof(start));
        if ((r = stream_read_exact(git, start, len)) < 0 ||
            (r = skip(git, size - (int64_t)len + 1)) < 0)
            break;
        if (path.len && slice_is(SLICE(start, len), POINTER_START))
            return error_set(
                err, ENOTSUP,
                "nothing was pushed: %.*s is in Git LFS, whose files git_push cannot upload. Take "
                "it out of these commits, or make it an ordinary file: mark it -filter in "
                ".gitattributes, `git add --renormalize` both, and amend",
                SLICE_ARG(path));
    }
    return r < 0 ? error_sys(err, r, "cannot look for Git LFS files") : 0;
}

int lfs_check(const struct staging *staging, struct error *err)
{
    AUTO_RUN struct git_run small_files = {
        GIT_ARGS("rev-list", "--objects", "--filter=object:type=blob", "--filter=blob:limit=1024",
                 STAGED_REF, "--not", "--branches", "--tags"),
        .repository = staging->path};
    AUTO_RUN struct git_run contents = {
        GIT_ARGS("cat-file", "--buffer", "--batch=%(objectsize) %(rest)"), staging->path,
        .talk = look_for_pointers};

    int r = git_run_checked(&small_files, err);
    contents.input = buf_slice(&small_files.output);
    return r ?: git_run_checked(&contents, err);
}
