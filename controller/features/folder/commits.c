#include "controller/features/folder/commits.h"

#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "controller/features/folder/git_output.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/repository.h"
#include "controller/features/folder/review.h"
#include "lib/base/tree.h"
#include "lib/json/filename.h"

#include <fcntl.h>

#define BRANCHES "refs/heads/"

/* One repository of a folder. In its entry, "sent" is the commit that last went in, and "pulled"
 * the one that came out. */
struct pair {
    struct folder *folder;
    cJSON *entry, *report;
    char *inside, *quarantine;
    struct owners_repository repository;
};

static void pair_free(struct pair *pair)
{
    repository_close(&pair->repository);
    tree_remove(AT_FDCWD, pair->quarantine);
    free(pair->quarantine);
    free(pair->inside);
}

/* One that was never made stands for HEAD, and git is told to pass over those that are gone. */
static const char *commit_in(const struct pair *pair, const char *name)
{
    const char *id = json_get_string(pair->entry, name);

    return local_git_is_id(slice_of(id)) ? id : "HEAD";
}

static int open_scratch(const struct pair *pair, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", pair->quarantine, name);
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    return fd < 0 ? error_errno(err, "cannot write %s", path) : fd;
}

static int save_pack(const struct pair *pair, struct stream *step, int fd, struct error *err)
{
    AUTO_FREE char *chunk = xmalloc(ITEM_CHUNK);
    int64_t total = 0;
    ssize_t n;

    while ((n = stream_read(step, chunk, ITEM_CHUNK)) > 0) {
        if ((total += n) > settings.max_transfer && settings.max_transfer)
            return error_set(err, EFBIG, "the commits are larger than BERTH_MAX_TRANSFER");
        int r = disk_check_room(pair->quarantine, n, err);
        if (r < 0)
            return r;
        if ((n = fd_write_all(fd, SLICE(chunk, (size_t)n))) < 0)
            break;
    }
    return n < 0 ? error_sys(err, (int)n, "cannot take the commits") : (int)lseek(fd, 0, SEEK_SET);
}

/* Gives the workspace's commit, which is "" if it has none. Only branches are named to it. */
static int fetch(const struct pair *pair, char **tip, struct error *err)
{
    const char *top = pair->repository.top;
    AUTO_GIT struct local_git known = {WORDS("rev-list", "--no-walk", "--ignore-missing",
                                             "--branches", "--remotes", "HEAD",
                                             commit_in(pair, "sent"), "--"),
                                       .folder = top};
    AUTO_CLOSE int pack = open_scratch(pair, "incoming", err);
    AUTO_GIT struct local_git check = {WORDS("index-pack", "--stdin", "--fsck-objects"), top,
                                       .quarantine = pair->quarantine, .in = pack};
    AUTO_STREAM struct stream *step = NULL;

    int r = MIN(pack, 0) ?: local_git_run(&known, err);
    r = r
            ?: repository_start_step(pair->folder, pair->inside, "pack", cJSON_CreateObject(),
                                     &step, err);
    if (r < 0)
        return r;
    stream_write(step, buf_slice(&known.output)); /* if it does not listen, its answer says why */
    if ((r = repository_hear_step(step, tip, err)) < 0 || !**tip)
        return r;
    if (!local_git_is_id(slice_of(*tip)) || strlen(*tip) != (pair->repository.is_sha256 ? 64 : 40))
        return error_set(err, EPROTO, "the workspace's repository is of another kind now");
    return save_pack(pair, step, pack, err) ?: local_git_run(&check, err);
}

/* Appends those of its commits that are not checked out here and did not come from here. */
static int check_tip(const struct pair *pair, const char *tip, struct buf *commits,
                     struct error *err)
{
    const char *top = pair->repository.top, *quarantine = pair->quarantine;
    AUTO_GIT struct local_git type = {WORDS("cat-file", "-t", tip), top, .quarantine = quarantine};
    AUTO_GIT struct local_git whole = {
        WORDS("rev-list", "--quiet", "--objects", tip, "--not", "--all", "--"), top,
        .quarantine = quarantine};
    AUTO_GIT struct local_git new = {
        WORDS("rev-list", "--ignore-missing", tip, "--not", "HEAD", commit_in(pair, "sent"), "--"),
        top, .quarantine = quarantine};

    int r = local_git_run(&type, err) ?: local_git_run(&whole, err) ?: local_git_run(&new, err);
    if (r == 0 && !streq(local_git_line(&type), "commit"))
        return error_set(err, EPROTO, "the workspace's HEAD is no commit");
    return r ?: buf_append(commits, buf_slice(&new.output));
}

/* Checking the branch out would bring these, so they are pointed out as for a merge. */
static int review_branch(const struct pair *pair, struct slice commits, struct error *err)
{
    AUTO_GIT struct local_git names = {
        WORDS("diff-tree", "--stdin", "--no-commit-id", "-r", "-z", "-c", "--root", "--name-only"),
        pair->repository.top, .quarantine = pair->quarantine, .input = commits};
    AUTO_ITEMS struct items all = {0}, changes = {0};
    const char *name;

    int r = local_git_run(&names, err);
    for (struct slice rest = buf_slice(&names.output); r == 0 && (name = slice_next_string(&rest));)
        r = *name ? items_add(&all, &(struct item){.path = name}, err) : 0;
    items_sort(&all);
    for (size_t i = 0; r == 0 && i < all.count; i++)
        if (i == 0 || !streq(all.at[i].path, all.at[i - 1].path))
            r = items_add(&changes, &all.at[i], err);
    return r ?: review_changes(pair->repository.top, &changes, pair->report, err);
}

/* Gives the branch's commit, which is "" if there is no such branch yet. */
static int check_branch_may_move(const struct pair *pair, const char *ref, const char *tip,
                                 char old[GIT_ID_SIZE], struct error *err)
{
    const char *top = pair->repository.top, *name = ref + strlen(BRANCHES);
    AUTO_GIT struct local_git current = {WORDS("rev-parse", "--quiet", "--verify", ref),
                                         .folder = top};
    AUTO_GIT struct local_git worktrees = {WORDS("worktree", "list", "--porcelain"), .folder = top};
    AUTO_GIT struct local_git follows = {WORDS("merge-base", "--is-ancestor", ref, tip), top,
                                         .quarantine = pair->quarantine};
    AUTO_FREE char *line = xasprintf("\nbranch %s\n", ref);

    int r = local_git_try(&current, err) ?: local_git_run(&worktrees, err) ?: local_git_try(&follows, err);
    slice_copy(slice_of(local_git_line(&current)), old, GIT_ID_SIZE);
    if (r < 0 || streq(old, tip))
        return r;
    if (slice_contains(buf_slice(&worktrees.output), line))
        return error_set(
            err, EBUSY, "the branch %s is checked out, so it is not moved; switch to another first",
            name);
    if (*old && follows.exit_code != 0 && !streq(old, commit_in(pair, "pulled")))
        return error_set(err, EEXIST,
                         "the branch %s has commits of your own, so it is not moved; rename it "
                         "with `git branch -m`",
                         name);
    return 0;
}

/* Returns a descriptor of a pack with what `tip` reaches and `known`, a commit to a line, does not.
 */
static int make_pack(const struct pair *pair, const char *tip, struct slice known,
                     struct error *err)
{
    AUTO_FREE char *revisions = xasprintf("%s\n--not\n%.*s", tip, (int)known.len, known.data);
    AUTO_CLOSE int pack = open_scratch(pair, "outgoing", err);
    AUTO_GIT struct local_git git = {WORDS("pack-objects", "--quiet", "--revs", "--stdout",
                                           "--delta-base-offset", "--missing=allow-promisor"),
                                     pair->repository.top, .quarantine = pair->quarantine,
                                     .input = slice_of(revisions), .out = pack};

    return MIN(pack, 0) ?: local_git_run(&git, err) ?: (int)lseek(pack, 0, SEEK_SET) ?: TAKE_FD(pack);
}

static int land(const struct pair *pair, const char *ref, const char *tip, const char *old,
                struct error *err)
{
    const char *top = pair->repository.top;
    AUTO_GIT struct local_git known = {WORDS("rev-list", "--no-walk", "--all", "--"),
                                       .folder = top};
    AUTO_CLOSE int pack =
        local_git_run(&known, err) ?: make_pack(pair, tip, buf_slice(&known.output), err);
    AUTO_GIT struct local_git add = {WORDS("index-pack", "--stdin"), top, .in = pack};
    AUTO_GIT struct local_git move = {
        WORDS("update-ref", "--no-deref", "-m", "berth pull", ref, tip, old), .folder = top};

    return MIN(pack, 0) ?: local_git_run(&add, err) ?: local_git_run(&move, err);
}

/* A workspace's name may have dots where a branch's may not. */
static char *ref_for(const char *workspace)
{
    char *ref = xasprintf(BRANCHES "berth/%s", workspace);

    for (char *dot = ref; (dot = strchr(dot, '.')); dot++)
        if (dot[-1] == '/' || dot[1] == '.' || !dot[1] || streq(dot, ".lock"))
            *dot = '-';
    return ref;
}

static int pull_one(struct pair *pair, struct error *err)
{
    AUTO_FREE char *ref = ref_for(pair->folder->name), *tip = NULL;
    const char *name = ref + strlen(BRANCHES);
    AUTO_BUF struct buf new = {0};
    char old[GIT_ID_SIZE];

    int r = fetch(pair, &tip, err);
    if (r < 0 || !*tip || (r = check_tip(pair, tip, &new, err)) < 0 || !new.len)
        return r;
    int commits = (int)(new.len / (strlen(tip) + 1));
    r = review_branch(pair, buf_slice(&new), err)
            ?: check_branch_may_move(pair, ref, tip, old, err);
    if (r < 0 || (!streq(old, tip) && (r = land(pair, ref, tip, old, err)) < 0))
        return r;

    json_set_string(pair->entry, "pulled", tip);
    JSON_SET(json_append_object(json_get(pair->report, "branches")),
             {"repository", filename_json(slice_of(pair->repository.top))},
             {"branch", json_string(name)}, {"commit", json_string(tip)},
             {"commits", json_int(commits)});
    report_note(pair->report, "The branch %s%s%s has %d new commit%s.", name,
                *pair->inside ? " in " : "", pair->inside, commits, commits == 1 ? "" : "s");
    return 0;
}

static int send_pack(const struct pair *pair, struct slice known, char **said, struct error *err)
{
    const struct owners_repository *repository = &pair->repository;
    AUTO_STREAM struct stream *step = NULL;

    int pack = make_pack(pair, repository->head, known, err);
    if (pack < 0)
        return pack;
    AUTO_STREAM struct stream *file = stream_from_fds(pack, -1);
    int r = repository_start_step(pair->folder, pair->inside, "receive",
                                  JSON_OF({"commit", json_string(repository->head)},
                                          {"branch", json_string(repository->branch)}),
                                  &step, err);
    if (r < 0)
        return r;
    stream_copy(file, step); /* if it does not listen, its answer says why */
    return repository_hear_step(step, said, err);
}

/* If the workspace has lost what it was sent before, it gets the whole history. */
static int send_one(struct pair *pair, struct error *err)
{
    const char *head = pair->repository.head, *sent = commit_in(pair, "sent");
    AUTO_GIT struct local_git known = {
        WORDS("rev-list", "--no-walk", "--ignore-missing", sent, "--"),
        .folder = pair->repository.top};
    AUTO_FREE char *said = NULL;

    if (!*head || streq(head, sent))
        return 0;
    int r = streq(sent, "HEAD") ? 0 : local_git_run(&known, err);
    if (r == 0 && (r = send_pack(pair, buf_slice(&known.output), &said, err)) == -EIO &&
        known.output.len)
        r = send_pack(pair, slice_of(""), &said, err);
    if (r < 0)
        return r;
    json_set_string(pair->entry, "sent", head);
    report_note(pair->report, "Your commits%s%s are %s.", *pair->inside ? " in " : "", pair->inside,
                streq(said, "followed") ? "on the workspace's branch"
                                        : "folder/HEAD in the workspace, to merge there");
    return 0;
}

static int prepare(struct pair *pair, struct error *err)
{
    int r = repository_open_for(pair->folder, pair->inside, &pair->repository, err);
    if (r < 0)
        return r;

    AUTO_FREE char *info = xasprintf("%s/info", pair->quarantine),
                   *alternates = xasprintf("%s/alternates", info);
    AUTO_FREE char *objects = xasprintf("%s/objects\n", pair->repository.common_dir);
    return fs_mkdirs(info, 0700, err) ?: fs_replace(alternates, slice_of(objects), 0600, err);
}

/* One repository's failure does not hold up the others. */
static int for_each_pair(struct folder *folder, int (*work)(struct pair *, struct error *),
                         cJSON *report, struct error *err)
{
    cJSON *entry;

    cJSON_ArrayForEach(entry, json_get(folder->record, "repositories")) {
        CLEANUP(pair_free)
        struct pair pair = {folder, entry, report,
                            folder_path_of(json_get(entry, "path")) ?: xstrdup(""),
                            .quarantine = folder_file(folder, "scratch/quarantine")};
        AUTO_FREE char *git = xasprintf("%s%s.git", pair.inside, *pair.inside ? "/" : "");

        if ((prepare(&pair, err) ?: work(&pair, err)) < 0)
            report_add(report, "refused", git, err->message);
    }
    return folder_save(folder, err);
}

int commits_pull(struct folder *folder, cJSON *report, struct error *err)
{
    if (!cJSON_GetArraySize(json_get(folder->record, "repositories")))
        return error_set(err, ENOENT,
                         "%s has no git, and so no branches; `berth pull --apply` brings the files",
                         folder->path);
    json_set(report, "branches", cJSON_CreateArray());
    return for_each_pair(folder, pull_one, report, err);
}

int commits_send(struct folder *folder, cJSON *report, struct error *err)
{
    return for_each_pair(folder, send_one, report, err);
}
