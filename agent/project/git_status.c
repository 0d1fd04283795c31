#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/files/text.h"
#include "agent/project/repository.h"
#include "agent/settings.h"

#define QUERY_TIMEOUT_MS 3000
#define ANSWER_BYTES_MAX (4 * KIB)

/*
 * Prints the command that has stopped half-way, if any. Git says so only in prose, so this looks at
 * what it keeps for --continue. A linked worktree has a folder of its own for that.
 */
static const char operation_script[] =
    "dir=$(git rev-parse --git-dir) || exit\n"
    "has() { git rev-parse --quiet --verify \"$1\" >/dev/null; }\n"
    "next() { grep -qs \"^$1 \" \"$dir/sequencer/todo\"; }\n"
    "if [ -e \"$dir/rebase-apply/applying\" ]; then echo am\n"
    "elif [ -d \"$dir/rebase-apply\" ] || [ -d \"$dir/rebase-merge\" ]; then echo rebase\n"
    "elif [ -e \"$dir/MERGE_HEAD\" ]; then echo merge\n"
    "elif has CHERRY_PICK_HEAD || next pick; then echo cherry-pick\n"
    "elif has REVERT_HEAD || next revert; then echo revert\n"
    "elif [ -e \"$dir/BISECT_LOG\" ]; then echo bisect\n"
    "fi\n";

/* A query that cannot start is NULL, and simply has no answer. */
static struct job *query_start(const char *const *argv)
{
    struct process_spec spec = {.kind = JOB_PRIVATE, .argv = argv};
    struct job *job = NULL;

    process_start(&spec, &job, IGNORE_ERROR);
    return job;
}

/* Gives the whole lines at the start of the output, and returns whether the query succeeded. */
static bool query_finish(struct job *job, struct buf *answer)
{
    uint64_t offset = 0;

    if (!job || job_await(job) < 0 || job->exit_code != 0)
        return false;
    job_log_read(&job->logs[JOB_STDOUT], &offset, ANSWER_BYTES_MAX, answer);
    buf_truncate(answer, text_line_start(buf_slice(answer), answer->len));
    return true;
}

static cJSON *first_lines(struct slice text)
{
    cJSON *lines = cJSON_CreateArray();
    struct slice line;

    for (size_t i = 0; i < GIT_LISTED_MAX && slice_split(&text, '\n', &line); i++)
        cJSON_AddItemToArray(lines, json_text(line));
    return lines;
}

/* An answer that did not come must not read as "none". */
static void note_if_unanswered(cJSON *git, const char *key, const struct job *query)
{
    if (!query || query->running || query->cause != JOB_EXITED)
        report_add_note(git, "Git gave no answer for %s.", key);
}

static void add_line(cJSON *object, const char *key, struct job *query)
{
    AUTO_BUF struct buf answer = {0};

    if (query_finish(query, &answer))
        json_set_text(object, key, slice_trim(buf_slice(&answer)));
    else
        json_set_string(object, key, NULL);
    note_if_unanswered(object, key, query);
}

static void add_changes(cJSON *git, struct job *query)
{
    AUTO_BUF struct buf answer = {0}, complaint = {0};

    json_set_bool(git, "available", query_finish(query, &answer));
    json_set_text(git, "status", buf_slice(&answer));
    if (!query) {
        json_set_string(git, "reason", "git cannot be run; is it installed?");
    } else if (query->running) {
        json_set_string(git, "reason", "git status is slow here; run it with workspace_exec");
    } else if (query->exit_code != 0) {
        report_stream(query, JOB_STDERR, ANSWER_BYTES_MAX, &complaint);
        json_set_text(git, "reason", slice_trim(buf_slice(&complaint)));
    } else if (answer.len < query->logs[JOB_STDOUT].size) {
        json_set_bool(git, "truncated", true);
    }
}

static void add_unpushed(cJSON *git, struct job *list, struct job *count)
{
    AUTO_BUF struct buf subjects = {0}, total = {0};
    int64_t number;

    if (query_finish(list, &subjects))
        json_set(git, "unpushed", first_lines(buf_slice(&subjects)));
    if (query_finish(count, &total) &&
        slice_to_int(slice_trim(buf_slice(&total)), 0, INT64_MAX, &number) == 0)
        json_set_int(git, "unpushedCount", number);
    note_if_unanswered(git, "unpushed", list);
    note_if_unanswered(git, "unpushedCount", count);
}

static void add_operation(cJSON *git, struct job *query)
{
    AUTO_BUF struct buf answer = {0};

    bool answered = query_finish(query, &answer);
    note_if_unanswered(git, "operation", query);
    struct slice name = slice_trim(buf_slice(&answer));
    if (!answered || !name.len)
        return;
    json_set_text(git, "operation", name);
    if (slice_is(name, "bisect"))
        report_add_note(git, "A bisect is in progress: `git bisect reset` ends it.");
    else
        report_add_note(git, "git %.*s is in progress: end it with --continue or --abort.",
                        SLICE_ARG(name));
}

static void add_answers(cJSON *git)
{
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);
    AUTO(job_abandon)
    struct job *changes = NULL, *head = NULL, *branch = NULL, *list = NULL, *count = NULL;
    AUTO(job_abandon) struct job *operation = NULL;

    changes = query_start(GIT_QUERY("-c", "color.status=false", "-c", "core.quotePath=false",
                                    "status", "--short", "--branch"));
    head = query_start(GIT_QUERY("rev-parse", "--quiet", "--verify", "HEAD"));
    branch = query_start(GIT_QUERY("symbolic-ref", "--quiet", "--short", "HEAD"));
    list = query_start(GIT_QUERY("rev-list", "--oneline", "--no-color", "--max-count=20", "HEAD",
                                 "--not", "--remotes", "--"));
    count = query_start(GIT_QUERY("rev-list", "--count", "HEAD", "--not", "--remotes", "--"));
    operation = query_start((const char *const[]){"sh", "-c", operation_script, NULL});

    add_changes(git, changes);
    add_operation(git, operation);
    add_line(git, "head", head);
    add_line(git, "branch", branch);
    add_unpushed(git, list, count);
}

cJSON *git_status(void)
{
    AUTO_FREE char *marker = xasprintf("%s/.git", settings.workspace_dir);
    cJSON *git = cJSON_CreateObject();

    json_set_bool(git, "available", false);
    json_set_string(git, "status", "");
    json_set_string(git, "head", NULL);
    if (access(marker, F_OK) == 0)
        add_answers(git);
    return git;
}
