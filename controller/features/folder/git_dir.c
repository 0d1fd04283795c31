#include "controller/features/folder/git_dir.h"

#include "controller/base/disk.h"
#include "controller/features/folder/config.h"
#include "controller/features/folder/git_output.h"
#include "controller/features/folder/report.h"
#include "lib/archive/transfer.h"
#include "lib/base/tree.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define COPY_STEP (4 * MIB)
#define STATE_FILE_MAX MIB

/* Patterns for the files that are copied as they are, from the worktree's own folder and the shared
 * one. */
static const char *const own_files[] = {"index",           "sharedindex.*", "info/sparse-checkout",
                                        "MERGE_HEAD",      "MERGE_MSG",     "MERGE_MODE",
                                        "MERGE_AUTOSTASH", "SQUASH_MSG",    "CHERRY_PICK_HEAD",
                                        "REVERT_HEAD",     "REBASE_HEAD",   NULL};
static const char *const own_folders[] = {"rebase-merge/*", "rebase-apply/*", "sequencer/*", NULL};
static const char *const shared_files[] = {"shallow", "info/exclude", "info/attributes", NULL};

/* Those that name commits, which may be on no branch. */
static const char *const commit_files[] = {
    "*_HEAD", "MERGE_AUTOSTASH", "rebase-*/onto", "rebase-*/orig-head", "rebase-*/autostash", NULL};

struct copy {
    const struct owners_repository *repository;
    char *path; /* of the new .git */
    struct buf commits;
    bool is_partial, had_credentials;
};

static void copy_free(struct copy *copy)
{
    tree_remove(AT_FDCWD, copy->path);
    free(copy->path);
    buf_free(&copy->commits);
}

/* Returns a descriptor. */
static int create(const struct copy *copy, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", copy->path, name);
    AUTO_FREE char *parent = slice_to_string(SLICE(path, (size_t)(strrchr(path, '/') - path)));

    int r = fs_mkdirs(parent, 0755, err);
    if (r == 0 && (r = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644)) < 0)
        return error_errno(err, "cannot write %s", path);
    return r;
}

static int write_file(const struct copy *copy, const char *name, struct slice bytes,
                      struct error *err)
{
    AUTO_CLOSE int fd = create(copy, name, err);
    int r = fd < 0 ? 0 : fd_write_all(fd, bytes);

    return r < 0 ? error_sys(err, r, "cannot write in %s", copy->path) : MIN(fd, 0);
}

static int copy_file(struct copy *copy, const char *folder, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int from = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    ssize_t n;

    if (from < 0 || fstat(from, &st) < 0)
        return errno == ELOOP ? 0 : error_errno(err, "cannot read %s", path);
    if (!S_ISREG(st.st_mode))
        return 0;
    AUTO_CLOSE int to = disk_check_room(copy->path, st.st_size, err) ?: create(copy, name, err);
    if (to < 0)
        return to;
    while ((n = sendfile(to, from, NULL, COPY_STEP)) > 0 && fiber_share() == 0)
        ;
    return n != 0 ? error_errno(err, "cannot copy %s", path) : 0;
}

/* In a .git that came in somebody's archive, such a folder may be a link to one of the owner's. */
static int copy_unless_linked(struct copy *copy, const char *folder, const char *name,
                              struct error *err)
{
    AUTO_FREE char *parent = xasprintf("%s/%.*s", folder, (int)strcspn(name, "/"), name);
    struct stat st;

    return lstat(parent, &st) == 0 && S_ISDIR(st.st_mode) ? copy_file(copy, folder, name, err) : 0;
}

typedef int file_action(struct copy *copy, const char *folder, const char *name, struct error *err);

static int for_each_file(struct copy *copy, const char *folder, const char *const *patterns,
                         file_action *act, struct error *err)
{
    int r = 0;

    for (; r == 0 && *patterns; patterns++) {
        glob_t found = {0};

        fs_glob(folder, *patterns, 0, &found);
        for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
            r = act(copy, folder, found.gl_pathv[i] + strlen(folder) + 1, err);
        globfree(&found);
    }
    return r;
}

static int note_commits(struct copy *copy, const char *folder, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_BUF struct buf text = BUF_LIMITED(STATE_FILE_MAX);
    struct slice line;

    int r = fs_read(path, &text, err);
    for (struct slice rest = buf_slice(&text); slice_split(&rest, '\n', &line);)
        if (local_git_is_id(line))
            buf_printf(&copy->commits, "%.*s\n", (int)line.len, line.data);
    return r;
}

/* What a partial clone got from its remote vouches for the objects that it lacks, and goes whole.
 */
static int copy_promisor_pack(struct copy *copy, const char *folder, const char *name,
                              struct error *err)
{
    int stem = (int)(strrchr(name, '.') - name);
    AUTO_FREE char *pack = xasprintf("%.*s.pack", stem, name),
                   *index = xasprintf("%.*s.idx", stem, name);

    copy->is_partial = true;
    return copy_file(copy, folder, pack, err) ?: copy_file(copy, folder, index, err) ?: write_file(copy, name, slice_of(""), err);
}

static int write_symbolic_ref(const struct copy *copy, struct slice name, struct slice target,
                              struct error *err)
{
    AUTO_FREE char *file = slice_to_string(name),
                   *text = xasprintf("ref: %.*s\n", (int)target.len, target.data);

    return write_file(copy, file, slice_of(text), err);
}

static int write_refs(const struct copy *copy, struct error *err)
{
    const struct owners_repository *repository = copy->repository;
    AUTO_GIT struct local_git git = {WORDS("for-each-ref",
                                           "--format=%(objectname) %(refname) %(symref)",
                                           "refs/heads", "refs/tags", "refs/remotes"),
                                     .folder = repository->top};
    AUTO_FREE char *detached = xasprintf("%s\n", repository->head);
    AUTO_BUF struct buf packed = {0};
    struct listed_ref ref;

    int r = local_git_run(&git, err);
    for (struct slice rest = buf_slice(&git.output); r == 0 && git_output_next_ref(&rest, &ref);)
        if (ref.target.len)
            r = write_symbolic_ref(copy, ref.name, ref.target, err);
        else
            buf_printf(&packed, "%.*s %.*s\n", (int)ref.id.len, ref.id.data, (int)ref.name.len,
                       ref.name.data);
    r = r ?: write_file(copy, "packed-refs", buf_slice(&packed), err);
    return r
               ?: repository->branch
                  ? write_symbolic_ref(copy, slice_of("HEAD"), slice_of(repository->branch), err)
                  : write_file(copy, "HEAD", slice_of(detached), err);
}

static int write_config(struct copy *copy, struct error *err)
{
    AUTO_GIT struct local_git git = {WORDS("config", "-z", "--list"),
                                     .folder = copy->repository->top};
    AUTO_BUF struct buf text = {0};

    int r = local_git_run(&git, err);
    buf_printf(
        &text,
        "[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tlogallrefupdates = true\n%s",
        copy->repository->is_sha256,
        copy->repository->is_sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
    copy->had_credentials = config_carry_over(buf_slice(&git.output), &text);
    return r ?: write_file(copy, "config", buf_slice(&text), err);
}

/* The owner's objects are only borrowed for this, and so only read. */
static int write_pack(const struct copy *copy, struct error *err)
{
    AUTO_FREE char *borrowed = xasprintf("%s/objects\n", copy->repository->common_dir);
    AUTO_FREE char *alternates = xasprintf("%s/objects/info/alternates", copy->path);
    AUTO_FREE char *prefix = xasprintf("%s/objects/pack/pack", copy->path);
    AUTO_GIT struct local_git git = {WORDS("pack-objects", "--quiet", "--revs", "--all",
                                           "--indexed-objects", "--delta-base-offset",
                                           "--non-empty", prefix,
                                           copy->is_partial ? "--exclude-promisor-objects" : NULL),
                                     .own = copy->path, .input = buf_slice(&copy->commits)};

    int r = write_file(copy, "objects/info/alternates", slice_of(borrowed), err)
                ?: local_git_run(&git, err);
    return r == 0 && unlink(alternates) < 0 ? error_errno(err, "cannot remove %s", alternates) : r;
}

static int build(struct copy *copy, struct error *err)
{
    const struct owners_repository *repository = copy->repository;
    AUTO_FREE char *refs = xasprintf("%s/refs", copy->path);

    int r = fs_mkdirs(refs, 0755, err) ?: write_refs(copy, err) ?: write_config(copy, err);
    r = r ?: for_each_file(copy, repository->git_dir, own_files, copy_file, err);
    r = r ?: for_each_file(copy, repository->git_dir, own_folders, copy_unless_linked, err);
    r = r ?: for_each_file(copy, repository->common_dir, shared_files, copy_file, err);
    r = r
            ?: for_each_file(copy, repository->common_dir, WORDS("objects/pack/*.promisor"),
                             copy_promisor_pack, err);
    return r ?: for_each_file(copy, copy->path, commit_files, note_commits, err) ?: write_pack(copy, err);
}

static bool has_hooks(const struct owners_repository *repository)
{
    glob_t found = {0};
    bool any = false;

    fs_glob(repository->common_dir, "hooks/*", 0, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        any |= !slice_ends_with(slice_of(found.gl_pathv[i]), ".sample");
    globfree(&found);
    return any;
}

int git_dir_send(const struct folder *folder, const struct owners_repository *repository,
                 const char *inside, cJSON *report, struct error *err)
{
    CLEANUP(copy_free) struct copy copy = {repository, .path = folder_file(folder, "scratch/git")};
    AUTO_FREE char *target = xasprintf("%s%s.git/", inside, *inside ? "/" : "");
    AUTO_FREE char *config = xasprintf("%sconfig", target), *hooks = xasprintf("%shooks/", target);
    AUTO_TRANSFER_REPORT struct transfer_report sent = {0};
    AUTO_STREAM struct stream *stream = NULL;

    int r = build(&copy, err)
                ?: folder_call(folder, "berth/unpack", target,
                               JSON_OF({"version", json_int(TRANSFER_VERSION)}), &stream, err);
    r = r ?: transfer_send(stream, &(struct transfer_source){.path = copy.path}, &sent, err);
    if (r == 0 && sent.skipped_count)
        r = error_set(err, EIO, "%s",
                      json_get_string(cJSON_GetArrayItem(sent.skipped, 0), "reason") ?: "");
    if (r < 0)
        return error_wrap(err, r, "cannot copy the history of %s", repository->top);
    if (copy.had_credentials)
        report_add(report, "leftOut", config, "the credentials in it");
    if (has_hooks(repository))
        report_add(report, "leftOut", hooks, "hooks");
    return 0;
}
