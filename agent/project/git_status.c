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

static cJSON *as_lines(struct slice text)
{
    cJSON *lines = cJSON_CreateArray();
    struct slice line;

    for (size_t i = 0; i < GIT_LISTED_MAX && slice_split(&text, '\n', &line); i++)
        cJSON_AddItemToArray(lines, json_text(line));
    return lines;
}

static cJSON *as_word(struct slice text)
{
    return slice_trim(text).len ? json_text(slice_trim(text)) : NULL;
}

static cJSON *as_number(struct slice text)
{
    int64_t number;

    return slice_to_int(slice_trim(text), 0, INT64_MAX, &number) < 0
               ? NULL
               : cJSON_CreateNumber((double)number);
}

/* They all run at once. The first is for add_changes. */
static const struct query {
    const char *key;
    cJSON *(*read)(struct slice answer); /* NULL for nothing to tell */
    const char *const *argv;
} queries[] = {
    {"status", NULL,
     GIT_QUERY("-c", "color.status=false", "-c", "core.quotePath=false", "status", "--short",
               "--branch")},
    {"operation", as_word, (const char *const[]){"sh", "-c", operation_script, NULL}},
    {"head", as_word, GIT_QUERY("rev-parse", "--quiet", "--verify", "HEAD")},
    {"branch", as_word, GIT_QUERY("symbolic-ref", "--quiet", "--short", "HEAD")},
    {"unpushed", as_lines,
     GIT_QUERY("rev-list", "--oneline", "--no-color", "--max-count=20", "HEAD", "--not",
               "--remotes", "--")},
    {"unpushedCount", as_number,
     GIT_QUERY("rev-list", "--count", "HEAD", "--not", "--remotes", "--")},
};

/* An answer that did not come must not read as "none". */
static void add_answer(cJSON *git, const struct query *query, struct job *job)
{
    AUTO_BUF struct buf answer = {0};
    cJSON *value = query_finish(job, &answer) ? query->read(buf_slice(&answer)) : NULL;

    if (value)
        json_set(git, query->key, value);
    if (!job || job->running || job->cause != JOB_EXITED)
        report_add_note(git, "Git gave no answer for %s.", query->key);
}

static void add_answers(cJSON *git)
{
    struct job *jobs[ARRAY_SIZE(queries)] = {0}; /* NULL if it cannot start */
    SCOPED_TIMEOUT(QUERY_TIMEOUT_MS);

    json_set_string(git, "branch", NULL);
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
        process_start(&(struct process_spec){JOB_PRIVATE, .argv = queries[i].argv}, &jobs[i],
                      IGNORE_ERROR);
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        if (queries[i].read)
            add_answer(git, &queries[i], jobs[i]);
        else
            add_changes(git, jobs[i]);
        job_abandon(jobs[i]);
    }

    const char *operation = json_get_string(git, "operation");
    if (streq(operation, "bisect"))
        report_add_note(git, "A bisect is in progress: `git bisect reset` ends it.");
    else if (operation)
        report_add_note(git, "git %s is in progress: end it with --continue or --abort.",
                        operation);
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
