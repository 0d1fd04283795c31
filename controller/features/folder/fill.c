#include "controller/features/folder/fill.h"

#include "controller/copy/owner_path.h"
#include "controller/features/folder/base.h"
#include "controller/features/folder/exchange.h"
#include "controller/features/folder/git_dir.h"
#include "controller/features/folder/objects.h"
#include "controller/features/folder/report.h"
#include "lib/json/filename.h"

struct history {
    struct folder *folder;
    struct owners_repository repository;
    const char *inside;
    cJSON *report;
    int result;
    struct error err;
};

static void history_free(struct history *history)
{
    repository_close(&history->repository);
}
#define AUTO_HISTORY CLEANUP(history_free)

/* A .git may be a file that points anywhere, and a repository may borrow another's objects. */
static bool is_within_reach(const struct folder *folder, const struct owners_repository *repository)
{
    AUTO_FREE char *input = realpath(folder->reach ?: "/", NULL);
    AUTO_FREE char *alternates = xasprintf("%s/objects/info/alternates", repository->common_dir);
    AUTO_FREE char *objects = xasprintf("%s/objects", repository->common_dir),
                   *real = realpath(objects, NULL);

    return !folder->reach || (input && real && skip_folder(repository->top, input) &&
                              skip_folder(repository->git_dir, input) && skip_folder(real, input) &&
                              access(alternates, F_OK) != 0);
}

/* A project under a home folder that is kept in git, or in an ignored folder, is no part of that.
 */
static int belongs_to(const struct folder *folder, const struct owners_repository *repository,
                      struct error *err)
{
    AUTO_GIT struct local_git committed = {WORDS("rev-parse", "--quiet", "--verify", "HEAD:./"),
                                           .folder = folder->path};
    AUTO_GIT struct local_git tracked = {WORDS("ls-files", "-z"), .folder = folder->path};
    AUTO_FREE char *top = NULL;

    if (streq(folder->path, repository->top))
        return 1;
    if (!skip_folder(folder->path, repository->top) ||
        folder_check(repository->top, &top, IGNORE_ERROR) < 0)
        return 0;
    int r = local_git_try(&committed, err);
    if (r < 0 || committed.exit_code == 0)
        return r ?: 1;
    return local_git_run(&tracked, err) ?: tracked.output.len > 0;
}

static int find_own_repository(struct history *history, struct error *err)
{
    struct folder *folder = history->folder;

    free(TAKE_PTR(folder->part));
    int r = repository_open(folder->path, &history->repository, err);
    if (r == -ENOENT)
        return 0;
    if (r < 0 || (r = belongs_to(folder, &history->repository, err)) <= 0)
        return r;
    if (!is_within_reach(folder, &history->repository)) {
        report_add(history->report, "leftOut", ".git", "the history lies outside the input folder");
        return 0;
    }
    const char *below = skip_folder(folder->path, history->repository.top);
    folder->part = xstrdup(below + (*below == '/'));
    return 0;
}

static void send_history(void *argument)
{
    struct history *history = argument;

    history->result = git_dir_send(history->folder, &history->repository, history->inside,
                                   history->report, &history->err);
}

/* Once both its files and its .git are there. */
static int settle(struct history *history, const char *part, struct error *err)
{
    AUTO_STREAM struct stream *step = NULL;
    AUTO_FREE char *note = NULL;

    if (history->result < 0)
        return error_set(err, history->result, "%s", history->err.message);
    int r = repository_start_step(history->folder, history->inside, "settle",
                                  JSON_OF({"part", json_string(part)}), &step, err)
                ?: repository_hear_step(step, &note, err);
    if (r != 0)
        return r;
    if (*note)
        report_note(history->report, "%s", note);
    JSON_SET(json_append_object(json_get(history->folder->record, "repositories")),
             {"path", filename_json(slice_of(history->inside))},
             {"sent", json_string(history->repository.head)});
    return 0;
}

static int send_nested(struct folder *folder, const char *path, cJSON *report, struct error *err)
{
    AUTO_FREE char *inside =
        xasprintf("%s%s%s", folder->part ?: "", folder->part && *folder->part ? "/" : "", path);
    AUTO_FREE char *git = xasprintf("%s/.git", path);
    AUTO_HISTORY struct history history = {folder, .inside = inside, .report = report};

    int r = repository_open_for(folder, inside, &history.repository, err);
    if (r < 0 || !is_within_reach(folder, &history.repository)) {
        report_add(report, "leftOut", git,
                   r < 0 ? err->message : "the history lies outside the input folder");
        return 0;
    }
    send_history(&history);
    return settle(&history, "", err);
}

static void describe(const struct folder *folder, const struct snapshot *snapshot, cJSON *report)
{
    AUTO_FREE char *shown = owner_path_from_ours(folder->path);

    JSON_SET(report, {"path", filename_json(slice_of(shown))},
             {"files", json_int((int64_t)snapshot->files.count)});
    report_left_out(report, &snapshot->left_out, &snapshot->files);
    if (folder->part && *folder->part)
        report_note(report,
                    "The folder is /workspace/%s. Around it is the rest of its repository, as "
                    "staged, whose changes come back only as commits.",
                    folder->part);
    if (folder->part)
        report_note(report, "Git's hooks, stashes and credentials never go in.");
}

int fill_workspace(struct folder *folder, cJSON *report, struct error *err)
{
    AUTO_STREAM struct stream *work = NULL;
    AUTO_HISTORY struct history own = {folder, .inside = "", .report = report};
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    AUTO_GROUP struct fiber_group meanwhile = {0};

    json_set(folder->record, "repositories", cJSON_CreateArray());
    int r = objects_create(folder, err) ?: find_own_repository(&own, err);
    r = r ?: base_hold_together(folder, &work, err);
    if (r == 0 && folder->part)
        fiber_start(&meanwhile, send_history, &own);
    r = r ?: exchange_first_copy(folder, &snapshot, err);
    if (r == 0 && (r = fiber_group_wait(&meanwhile, 0)) < 0)
        return error_sys(err, r, "the copy was stopped");

    for (size_t i = 0; r == 0 && i < snapshot.repositories.count; i++)
        r = send_nested(folder, snapshot.repositories.at[i].path, report, err);
    if (r == 0 && folder->part)
        r = settle(&own, folder->part, err);
    describe(folder, &snapshot, report);
    return r ?: base_begin(folder, &snapshot.files, err);
}
