#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/project/repository.h"
#include "agent/tools.h"
#include "lib/json/filename.h"

#include <inttypes.h>

#define UNTRACKED_TIMEOUT_MS 5000

/* A diff does not show these, but a commit would take them. */
static void add_untracked(cJSON *result, const char *cwd, const char *pathspec)
{
    AUTO_BUF struct buf names = {0};
    int64_t count = 0;
    struct error err;
    SCOPED_TIMEOUT(UNTRACKED_TIMEOUT_MS);

    if (repository_query(cwd,
                         GIT_QUERY("ls-files", "-z", "--others", "--exclude-standard",
                                   "--directory", "--no-empty-directory", "--", pathspec),
                         &names, &err) < 0) {
        report_add_note(result, "Untracked files could not be listed: %s.", err.message);
        return;
    }
    if (!names.len)
        return;

    cJSON *listed = cJSON_AddArrayToObject(result, "untracked");
    for (struct slice rest = buf_slice(&names), name; slice_split(&rest, '\0', &name);)
        if (count++ < GIT_LISTED_MAX)
            cJSON_AddItemToArray(listed, filename_json(name));
    json_set_int(result, "untrackedCount", count);
    if (count > GIT_LISTED_MAX)
        report_add_note(result, "untracked leaves out %" PRId64 " more; pass path to see them.",
                        count - GIT_LISTED_MAX);
}

static int check_base(const char *cwd, const char *base, struct error *err)
{
    AUTO_BUF struct buf unused = {0};

    if (!base)
        return 0;
    int r = *base == '-' ? -EIO
                         : repository_query(cwd, GIT_QUERY("rev-parse", base, "--"), &unused, err);
    if (r == -EIO)
        return error_set(
            err, ENOENT,
            "base: %.*s is no branch, tag or commit here; `git branch --all` lists the "
            "branches, and git_fetch brings the remote's",
            SLICE_ARG(slice_of(base)));
    return r;
}

static int run_diff(struct call *call, struct error *err)
{
    const char *only = arg_string(call, "path"), *base = arg_string(call, "base");
    bool staged = arg_bool(call, "staged");
    AUTO_JOB struct job *job = NULL;
    struct repository repository;
    struct path path;
    struct process_spec spec = {
        .command = staged ? "git diff --staged" : "git diff",
        .argv = GIT_QUERY("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-color",
                          staged ? "--staged" : "--patch", base ?: "--patch", "--",
                          only ? path.real : NULL),
        .cwd = repository.cwd.real,
    };

    int r =
        repository_find(call, &repository, err) ?: path_parse(only, &repository.cwd, &path, err);
    r = r ?: check_base(spec.cwd, base, err) ?: process_start(&spec, &job, err);
    r = r ?: report_when_done(call, job, TOOL_WAIT_SECONDS * 1000 - UNTRACKED_TIMEOUT_MS, err);
    if (r == 0 && !staged)
        add_untracked(call->result, spec.cwd, only ? path.real : ":/");
    return r;
}

const struct tool git_diff_tool = {
    .name = "git_diff",
    .group = "git",
    .description = "Show changes that are not staged, and name untracked files.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, {"staged", PARAM_BOOL, .description = "Show the staged ones instead."},
        {"base", PARAM_STRING, .since = 2, .description = "A branch or commit to compare with."},
        {"path", .type = PARAM_STRING}, PARAM_REPOSITORY),
    .run = run_diff,
};
