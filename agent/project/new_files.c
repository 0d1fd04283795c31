#include "agent/project/new_files.h"

#include "agent/exec/report.h"
#include "lib/base/secret_file.h"
#include "lib/json/filename.h"

#include <fcntl.h>

#define NAMES_BYTES_MAX (32 * MIB)
#define SORT_TIMEOUT_MS (40 * 1000)
#define BY_HAND "Ignore what does not belong, or use `git add` and then pass staged=true"

void new_files_free(struct new_files *files)
{
    buf_free(&files->pathspecs);
    buf_free(&files->ordinary);
    buf_free(&files->secrets);
    buf_free(&files->repositories);
}

static void append_name(struct buf *list, const char *prefix, struct slice name)
{
    buf_puts(list, prefix);
    buf_append(list, name);
    buf_putc(list, '\0');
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
        append_name(&files->pathspecs, ":(literal)", slice_of(path.real));
    }
    if (!files->pathspecs.len)
        append_name(&files->pathspecs, ":/", SLICE_NONE);
    return 0;
}

const char **new_files_command(const struct new_files *files, const char *const *start)
{
    struct slice rest = buf_slice(&files->pathspecs), pathspec;
    size_t count = 0, pathspecs = 0;

    while (start[count])
        count++;
    while (slice_split(&rest, '\0', &pathspec))
        pathspecs++;

    const char **argv = xcalloc(count + pathspecs + 1, sizeof(*argv));
    memcpy(argv, start, count * sizeof(*argv));
    for (rest = buf_slice(&files->pathspecs); slice_split(&rest, '\0', &pathspec);)
        argv[count++] = pathspec.data;
    return argv;
}

struct sorting {
    struct new_files *files;
    struct buf names;
    int64_t deadline;
};

/* After `git add --intent-to-add`, the index has a file's name but nobody has chosen its content.
 */
static void take_new(struct slice entry, void *context)
{
    struct sorting *sorting = context;

    if (slice_eat(&entry, "?? ") || slice_eat(&entry, " A "))
        append_name(&sorting->names, "", entry);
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
        append_name(&files->repositories, "", name);
    }
    if (!secret || is_named(files, top, name.data)) {
        append_name(&files->ordinary, "", name);
    } else {
        append_name(&files->secrets, "", name);
        append_name(&files->pathspecs, ":(literal,exclude)", name);
    }
}

static int sort_all(void *context)
{
    struct sorting *sorting = context;
    AUTO_CLOSE int top = open(sorting->files->repository.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct slice name;

    if (top < 0)
        return -errno;
    for (struct slice rest = buf_slice(&sorting->names); slice_split(&rest, '\0', &name);) {
        if (fiber_offload_cancelled())
            return -ECANCELED;
        if (now_ms() > sorting->deadline)
            return -ETIMEDOUT;
        sort_one(sorting->files, top, name);
    }
    return 0;
}

int new_files_sort(struct new_files *files, struct error *err)
{
    struct sorting sorting = {files, BUF_LIMITED(NAMES_BYTES_MAX), now_ms() + SORT_TIMEOUT_MS};
    AUTO_FREE const char **argv =
        new_files_command(files, GIT_QUERY("status", "--porcelain", "-z", "--untracked-files=all",
                                           "--no-renames", "--ignore-submodules=dirty", "--"));
    SCOPED_TIMEOUT(SORT_TIMEOUT_MS);

    int r = repository_list(files->repository.top, argv, take_new, &sorting, err)
                ?: buf_check(&sorting.names, "the list of new files", err);
    if (r == 0 && (r = fiber_offload(sort_all, &sorting, err)) < 0)
        r = error_sys(err, r, "cannot look through the new files for keys");
    buf_free(&sorting.names);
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
