#include "agent/project/new_files.h"

#include "agent/exec/report.h"
#include "lib/base/secret_file.h"
#include "lib/json/filename.h"

#include <fcntl.h>

#define SORT_TIMEOUT_MS (40 * 1000)
#define BY_HAND "Ignore what does not belong, or use `git add` and then pass staged=true"

void new_files_free(struct new_files *files)
{
    buf_free(&files->pathspecs);
    buf_free(&files->status);
    buf_free(&files->ordinary);
    buf_free(&files->secrets);
    buf_free(&files->repositories);
}

int new_files_open(const struct call *call, struct new_files *files, struct error *err)
{
    const cJSON *name;
    struct path path;

    int r = repository_find(call, &files->repository, err);
    if (r < 0)
        return r;
    files->named = json_get(call->args, "paths");
    cJSON_ArrayForEach(name, files->named) {
        if ((r = path_parse(json_as_string(name), &files->repository.cwd, &path, err)) < 0)
            return r;
        buf_printf(&files->pathspecs, ":(literal)%s%c", path.real, '\0');
    }
    if (!files->pathspecs.len)
        buf_add_string(&files->pathspecs, slice_of(":/"));
    return 0;
}

const char **new_files_command(const struct new_files *files, const char *const *start)
{
    AUTO_BUF struct buf words = {0};

    while (*start)
        buf_add_string(&words, slice_of(*start++));
    buf_append(&words, buf_slice(&files->pathspecs));
    return (const char **)buf_to_vector(&words);
}

/* By identity, since a path can be spelled in many ways. */
static bool is_named(const struct new_files *files, int top, const char *name)
{
    struct stat file, named;
    const cJSON *text;
    struct path path;

    cJSON_ArrayForEach(text, files->named)
        if (path_parse(json_as_string(text), &files->repository.cwd, &path, IGNORE_ERROR) == 0 &&
            lstat(path.real, &named) == 0 && fstatat(top, name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            named.st_dev == file.st_dev && named.st_ino == file.st_ino)
            return true;
    return false;
}

/* A file that cannot be read may hold anything. Git lists a folder only if it is a repository. */
static void sort_one(struct new_files *files, int top, struct slice name)
{
    int secret = secret_file_check(top, name.data);

    if (secret == -ENOENT)
        return;
    if (slice_ends_with(name, "/")) {
        name.len--;
        buf_add_string(&files->repositories, name);
    }
    if (!secret || is_named(files, top, name.data)) {
        buf_add_string(&files->ordinary, name);
    } else {
        buf_add_string(&files->secrets, name);
        buf_printf(&files->pathspecs, ":(literal,exclude)%.*s%c", (int)name.len, name.data, '\0');
    }
}

/* After `git add --intent-to-add` (" A"), the index has a name but nobody has chosen its content.
 */
bool new_files_next(struct slice *status, struct slice *name)
{
    while ((*name = slice_of(slice_next_string(status))).data)
        if ((slice_eat(name, "?? ") || slice_eat(name, " A ")) && name->len)
            return true;
    return false;
}

static int sort_all(void *context, UNUSED struct error *err)
{
    struct new_files *files = context;
    AUTO_CLOSE int top = open(files->repository.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct slice name;

    if (top < 0)
        return -errno;
    for (struct slice rest = buf_slice(&files->status); new_files_next(&rest, &name);) {
        if (fiber_offload_cancelled())
            return -ECANCELED;
        if (now_ms() > files->deadline)
            return -ETIMEDOUT;
        sort_one(files, top, name);
    }
    return 0;
}

int new_files_sort(struct new_files *files, struct error *err)
{
    AUTO_FREE const char **argv =
        new_files_command(files, GIT_QUERY("status", "--porcelain", "-z", "--untracked-files=all",
                                           "--no-renames", "--ignore-submodules=dirty", "--"));
    SCOPED_TIMEOUT(SORT_TIMEOUT_MS);

    files->deadline = now_ms() + SORT_TIMEOUT_MS;
    int r = repository_query(files->repository.top, argv, &files->status, err);
    if (r == 0 && (r = fiber_offload(sort_all, files, err)) < 0)
        r = error_sys(err, r, "cannot look through the new files for keys");
    if (r == -ETIMEDOUT || r == -ENOBUFS)
        return error_set(err, r, "%s; nothing was staged. " BY_HAND, err->message);
    return r < 0 ? error_wrap(err, r, "nothing was staged") : 0;
}

/* The first names, spelled so that they can be passed back in `paths`. Returns how many there are.
 */
static int64_t list_names(const struct repository *repository, const struct buf *names,
                          cJSON *listed)
{
    struct slice name;
    int64_t count = 0;

    for (struct slice rest = buf_slice(names); slice_split(&rest, '\0', &name);) {
        if (count++ >= GIT_LISTED_MAX)
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", repository->top, name.data);
        const char *below = skip_folder(path, repository->cwd.real);

        cJSON_AddItemToArray(listed, filename_json(slice_of(below && *below ? below + 1 : path)));
    }
    return count;
}

void new_files_describe(const struct new_files *files, cJSON *run)
{
    const struct repository *repository = &files->repository;

    if (files->secrets.len) {
        cJSON *listed = cJSON_AddArrayToObject(run, "leftOut");

        json_set_int(run, "leftOutCount", list_names(repository, &files->secrets, listed));
        report_add_note(run, "The files in leftOut may hold secrets, and were not staged. Add them "
                             "to .gitignore; or, if one is meant to be shared, name it in paths.");
    }
    if (files->repositories.len) {
        cJSON *listed = cJSON_AddArrayToObject(run, "embedded");

        json_set_int(run, "embeddedCount", list_names(repository, &files->repositories, listed));
        report_add_note(run, "The folders in embedded are repositories of their own, so a commit "
                             "holds none of their files.");
    }
}
