#include "controller/features/git/lfs.h"

#include "controller/features/git/lfs_api.h"

#define HEADING_MAX (8 * KIB)
#define POINTERS_MAX 100000
#define PATH_SHOWN_MAX 200

struct pointers {
    struct lfs_object *objects;
    char **paths;
    size_t count;
};

static void pointers_free(struct pointers *found)
{
    while (found->count)
        free(found->paths[--found->count]);
    free(found->paths);
    free(found->objects);
}

static void pointers_add(struct pointers *found, const struct lfs_object *object, struct slice path)
{
    if (found->count % LFS_BATCH_MAX == 0) {
        size_t room = found->count + LFS_BATCH_MAX;

        found->objects = xreallocarray(found->objects, room, sizeof(*found->objects));
        found->paths = xreallocarray(found->paths, room, sizeof(*found->paths));
    }
    found->objects[found->count] = *object;
    found->paths[found->count++] = xasprintf("%.*s", (int)MIN(path.len, PATH_SHOWN_MAX), path.data);
}

static int skip(struct stream *git, int64_t count)
{
    char piece[LFS_POINTER_MAX];

    while (count > 0) {
        ssize_t n = stream_read(git, piece, (size_t)MIN(count, LFS_POINTER_MAX));
        if (n <= 0)
            return (int)n ?: -EPIPE;
        count -= n;
    }
    return 0;
}

/* Each object comes as "SIZE PATH", its bytes, and a newline. */
static int read_pointers(struct stream *git, void *context, struct error *err)
{
    AUTO_BUF struct buf heading = BUF_LIMITED(HEADING_MAX);
    struct pointers *found = context;
    char start[LFS_POINTER_MAX];
    struct lfs_object object;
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
        if (!path.len || !lfs_parse_pointer(SLICE(start, len), &object))
            continue;
        if (found->count == POINTERS_MAX)
            return error_set(err, E2BIG, "one push has at most %d files in Git LFS; push fewer",
                             POINTERS_MAX);
        pointers_add(found, &object, path);
    }
    return r < 0 ? error_sys(err, r, "cannot look for Git LFS files") : 0;
}

static int find_pointers(const struct staging *staging, struct slice tips, struct pointers *found,
                         struct error *err)
{
    AUTO_RUN struct git_run small_files = {
        GIT_ARGS("rev-list", "--objects", "--filter=object:type=blob", "--filter=blob:limit=1024",
                 "--stdin", "--not", "--branches", "--tags"),
        staging->path, .input = tips};
    AUTO_RUN struct git_run contents = {
        GIT_ARGS("cat-file", "--buffer", "--batch=%(objectsize) %(rest)"), staging->path,
        .talk = read_pointers, .context = found};

    int r = git_run_checked(&small_files, err);
    contents.input = buf_slice(&small_files.output);
    return r ?: git_run_checked(&contents, err);
}

/* Returns 1 if the first tip's .lfsconfig sends git-lfs to a server of its own choice, or 0. */
static int has_own_server(const struct staging *staging, struct slice tips, struct error *err)
{
    struct slice tip = SLICE_NONE;

    slice_split(&tips, '\n', &tip);
    AUTO_FREE char *blob = xasprintf("%.*s:.lfsconfig", SLICE_ARG(tip));
    AUTO_RUN struct git_run run = {
        GIT_ARGS("config", "--no-includes", "--blob", blob, "--get", "lfs.url"),
        .repository = staging->path};

    return git_run(&run, err) ?: run.exit_code == 0;
}

/* Lists in `oids` what the remote lacks of the batch at `start`, and tells which is the first. */
static int list_missing(const struct git_remote *remote, const struct pointers *found, size_t start,
                        struct buf *oids, size_t *first, struct error *err)
{
    size_t count = MIN(found->count - start, LFS_BATCH_MAX);
    bool present[LFS_BATCH_MAX];

    buf_clear(oids);
    int r = lfs_ask_present(remote, found->objects + start, count, present, err);
    for (size_t i = 0; r == 0 && i < count; i++) {
        if (present[i])
            continue;
        if (!oids->len)
            *first = start + i;
        buf_printf(oids, "%s ", found->objects[start + i].oid);
    }
    return r;
}

static int check_batch(const struct git_remote *remote, const struct pointers *found, size_t start,
                       const struct lfs_supplier *supplier, struct error *err)
{
    AUTO_BUF struct buf oids = {0};
    size_t first = start;

    int r = list_missing(remote, found, start, &oids, &first, err);
    if (r == 0 && oids.len && supplier)
        r = supplier->upload(buf_string(&oids), supplier->context, err)
                ?: list_missing(remote, found, start, &oids, &first, err);
    if (r == 0 && oids.len)
        r = error_set(err, ENOENT,
                      "the remote lacks its content; run `git lfs push --all REMOTE BRANCH` first");
    return r < 0 ? error_wrap(err, r, "nothing was pushed, since %s is in Git LFS",
                              found->paths[first])
                 : 0;
}

int lfs_check(const struct staging *staging, struct slice tips, const struct git_remote *remote,
              const struct lfs_supplier *supplier, struct error *err)
{
    CLEANUP(pointers_free) struct pointers found = {0};

    int r = tips.len ? find_pointers(staging, tips, &found, err) : 0;
    if (r < 0 || !found.count || (r = has_own_server(staging, tips, err)) < 0)
        return r;
    if (r > 0 && supplier)
        return error_set(err, ENOTSUP,
                         "nothing was pushed, since %s is in Git LFS, on a server that .lfsconfig "
                         "names; use plain `git push`",
                         found.paths[0]);
    for (size_t start = 0; r == 0 && start < found.count; start += LFS_BATCH_MAX)
        r = check_batch(remote, &found, start, supplier, err);
    return MIN(r, 0);
}
