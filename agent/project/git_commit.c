#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/project/new_files.h"
#include "agent/settings.h"
#include "agent/tools.h"
#include "lib/base/fs.h"

#define NEW_FILES_FD 3

/* The owner's identity is for repositories that have none. The message comes on standard input. */
#define GIT_COMMIT                                                                                 \
    "git -c \"user.name=$(git config user.name || printf %s \"$BERTH_GIT_NAME\")\" \\\n"           \
    "    -c \"user.email=$(git config user.email || printf %s \"$BERTH_GIT_EMAIL\")\" \\\n"        \
    "    -c maintenance.auto=$housekeeping commit --file=-"

/* Staging marks a conflict as resolved, whatever is in the file. Some kinds have no markers. */
#define REFUSE_CONFLICTS                                                                           \
    "unmerged=$(git ls-files --unmerged)\n"                                                        \
    "if [ -n \"$unmerged\" ]; then\n"                                                              \
    "    if LC_ALL=C git diff --check | grep 'leftover conflict marker' >&2; then\n"               \
    "        echo 'Resolve these conflicts first. Nothing was staged.' >&2; exit 1\n"              \
    "    fi\n"                                                                                     \
    "    conflicts=$(LC_ALL=C git diff --no-color --no-ext-diff --no-textconv --diff-filter=U)\n"  \
    "    if printf %s \"$conflicts\" | grep -Eq '^(\\* Unmerged path|Binary files)'; then\n"       \
    "        git diff --name-only --diff-filter=U >&2\n"                                           \
    "        echo 'A binary or deleted file is in conflict.' \\\n"                                 \
    "            'Settle it with git add or git rm. Nothing was staged.' >&2; exit 1\n"            \
    "    fi\n"                                                                                     \
    "fi\n"

/*
 * Like `git commit --all`, this stages into the index's lock file, which becomes the index only if
 * a commit was made. The copy keeps the time, by which git tells which entries it cannot trust.
 * Housekeeping goes on in the background, so it must not start while that file is the index.
 */
#define STAGE_IN_LOCK_FILE                                                                         \
    "index=$(git rev-parse --absolute-git-dir)/index housekeeping=false\n"                         \
    "[ -e \"$index\" ] || git read-tree --empty\n"                                                 \
    "tip() { git rev-parse --quiet --verify HEAD || :; }\n"                                        \
    "finish() {\n"                                                                                 \
    "    if [ \"$(tip)\" = \"$before\" ]; then rm -f \"$index.lock\"; return; fi\n"                \
    "    mv -f \"$index.lock\" \"$index\"; unset GIT_INDEX_FILE\n"                                 \
    "    git maintenance run --auto --quiet || :\n"                                                \
    "}\n"                                                                                          \
    "if ! (set -C; : >\"$index.lock\"); then\n"                                                    \
    "    [ ! -e \"$index.lock\" ] ||\n"                                                            \
    "        echo 'Another git command is at work here. If none is, delete that file.' >&2\n"      \
    "    echo 'Nothing was staged.' >&2; exit 128\n"                                               \
    "fi\n"                                                                                         \
    "before=$(tip); trap finish EXIT; trap 'exit 143' HUP INT TERM\n"                              \
    "cat \"$index\" >\"$index.lock\"; touch -r \"$index\" \"$index.lock\"\n"                       \
    "export GIT_INDEX_FILE=\"$index.lock\"\n"                                                      \
    "git update-index --add --remove --replace -z --stdin <&3; exec 3<&-\n"

/* The arguments of each are pathspecs. `git add --update` fails on an index with no entry. */
static const char commit_index[] = "housekeeping=true; exec " GIT_COMMIT;
static const char commit_paths[] =
    "set -e\n" REFUSE_CONFLICTS STAGE_IN_LOCK_FILE GIT_COMMIT " --only -- \"$@\"\n";
static const char commit_all[] =
    "set -e\n" REFUSE_CONFLICTS STAGE_IN_LOCK_FILE "[ -z \"$(git ls-files | head -n 1)\" ] ||\n"
    "    git add --update -- \"$@\" </dev/null\n" GIT_COMMIT "\n";

static int start_commit(const struct call *call, const struct new_files *files, struct job **job,
                        struct error *err)
{
    const char *script = arg_bool(call, "staged")           ? commit_index
                         : cJSON_GetArraySize(files->named) ? commit_paths
                                                            : commit_all;
    AUTO_FREE const char **argv =
        new_files_command(files, (const char *const[]){"sh", "-c", script, "git_commit", NULL});
    AUTO_CLOSE int list = fd_holding(buf_slice(&files->ordinary));
    AUTO_JSON cJSON *env = cJSON_CreateObject();
    struct process_spec spec = {.command = "git commit",
                                .argv = argv,
                                .cwd = files->repository.top,
                                .env = env,
                                .input = slice_of(arg_string(call, "message")),
                                .fds[NEW_FILES_FD] = list,
                                .timeout_ms = settings_command_timeout(0)};

    json_set_string(env, "BERTH_GIT_NAME", settings.git_author_name);
    json_set_string(env, "BERTH_GIT_EMAIL", settings.git_author_email);
    return list < 0 ? error_sys(err, list, "cannot run git") : process_start(&spec, job, err);
}

static int check_arguments(const struct call *call, struct error *err)
{
    const cJSON *paths = json_get(call->args, "paths");

    if (!slice_trim(slice_of(arg_string(call, "message"))).len)
        return error_set(err, EINVAL, "message is empty; nothing was staged");
    if (cJSON_GetArraySize(paths) && arg_bool(call, "staged"))
        return error_set(err, EINVAL, "staged commits the index as it is; pass it or paths");
    if (json_array_has(paths, ""))
        return error_set(err, EINVAL, "paths has an empty name; for a whole folder, pass \".\"");
    return 0;
}

static void add_advice(cJSON *result)
{
    const char *complaint = json_get_string(result, "stderr") ?: "";

    if (strstr(complaint, "did not match any file"))
        report_add_note(result, "Each of paths is a name, not a pattern, and must not be ignored.");
    if (strstr(complaint, "cannot do a partial commit"))
        report_add_note(result, "Leave out paths; or use `git add`, and then pass staged=true.");
}

static int run_commit(struct call *call, struct error *err)
{
    CLEANUP(new_files_free) struct new_files files = {0};
    AUTO_JOB struct job *job = NULL;
    int64_t deadline = now_ms() + TOOL_WAIT_SECONDS * 1000;

    int r = check_arguments(call, err) ?: new_files_open(call, &files, err);
    if (r == 0 && !arg_bool(call, "staged"))
        r = new_files_sort(&files, err);
    r = r ?: start_commit(call, &files, &job, err);
    r = r ?: report_when_done(call, job, MAX(deadline - now_ms(), TOOL_WAIT_LEFT_MIN_MS), err);
    if (r < 0)
        return r;
    new_files_describe(&files, call->result);
    add_advice(call->result);
    return 0;
}

const struct tool git_commit_tool = {
    .name = "git_commit",
    .group = "git",
    .description = "Stage every change and commit. Leaves out new .env files and keys.",
    .params = PARAMS(PARAM_WORKSPACE_ID, {"message", .type = PARAM_STRING, .required = true},
                     {"paths", PARAM_STRINGS, .since = 2, .description = "Only these, even a key."},
                     {"staged", PARAM_BOOL, .since = 2, .description = "Only what is staged."},
                     PARAM_REPOSITORY),
    .run = run_commit,
};
