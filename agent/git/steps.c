/* The workspace's side of the controller's clones, fetches and pushes. No token comes here. */
#include "agent/methods.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/exec/wait.h"
#include "agent/settings.h"

#define STEP_TIMEOUT_MS ((int64_t)2 * 3600 * 1000)
#define OUTPUT_MAX (16 * KIB)

/* The scripts get their parameters as variables, so no name is ever read as shell. */
static const char *const parameters[] = {"url",    "origin", "host",   "branch",
                                         "commit", "format", "remote", "oids"};

#define NEEDS_GIT                                                                                  \
    "set -e\n"                                                                                     \
    "command -v git >/dev/null ||\n"                                                               \
    "    { echo 'this image has no git; install it, or use another image' >&2; exit 1; }\n"

#define NEEDS_REPOSITORY                                                                           \
    NEEDS_GIT                                                                                      \
    "remote=${remote:-origin}\n"                                                                   \
    "[ -e .git ] || { echo \"$PWD holds no repository; run git init there\" >&2; exit 1; }\n"

/*
 * With remote.origin.vcs, origin keeps its real address and still goes through our helper. A
 * submodule that is about to be cloned has no configuration of its own yet, so it gets ours from
 * the user's, on the condition that it lies in this repository.
 */
#define CONNECT_ORIGIN                                                                             \
    "if [ ! -e .git ]; then\n"                                                                     \
    "    GIT_DEFAULT_HASH=${format:-sha1} git -c init.defaultBranch=main init --quiet\n"           \
    "    git symbolic-ref HEAD \"refs/heads/$branch\"\n"                                           \
    "fi\n"                                                                                         \
    "git config --replace-all remote.origin.url \"$url\"\n"                                        \
    "git config --replace-all remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'\n"         \
    "git config remote.origin.vcs berth\n"                                                         \
    "git config user.name >/dev/null || git config user.name \"$name\"\n"                          \
    "git config user.email >/dev/null || git config user.email \"$email\"\n"                       \
    "git lfs install --local --skip-repo >/dev/null 2>&1 || :\n"                                   \
    "dir=$(git rev-parse --absolute-git-dir)\n"                                                    \
    "{\n"                                                                                          \
    "    printf '[protocol \"berth\"]\\n\\tallow = always\\n'\n"                                   \
    "    for start in \"$origin/\" \"git@$host:\" \"ssh://git@$host/\"; do\n"                      \
    "        printf '[url \"berth::%s\"]\\n\\tinsteadOf = %s\\n' \"$start\" \"$start\"\n"          \
    "    done\n"                                                                                   \
    "} >\"$dir/berth-submodules\"\n"                                                               \
    "git config --global \"includeIf.gitdir:$dir/modules/.path\" \"$dir/berth-submodules\"\n"

/* Any .git is that of an attempt that was cut short. Standard output is for warnings. */
static const char clone_script[] = NEEDS_GIT
    "rm -rf .git\n" CONNECT_ORIGIN "export GIT_LFS_SKIP_SMUDGE=1\n"
    "git fetch --quiet --progress --tags origin\n"
    "if git show-ref --quiet --verify \"refs/remotes/origin/$branch\"; then\n"
    "    git checkout --quiet --force --no-track -B \"$branch\" \"refs/remotes/origin/$branch\"\n"
    "elif git show-ref --quiet --verify \"refs/tags/$branch\"; then\n"
    "    git checkout --quiet --force --detach \"refs/tags/$branch\"\n"
    "fi\n"
    "git config \"branch.$branch.remote\" origin\n"
    "git config \"branch.$branch.merge\" \"refs/heads/$branch\"\n"
    "git remote set-head origin --auto >/dev/null 2>&1 || :\n"
    "if [ -f .gitmodules ] && ! why=$(git submodule --quiet update --init --recursive 2>&1); then\n"
    "    echo 'Some submodules are missing; `git submodule update --init` tries again.'\n"
    "    printf '%s\\n' \"$why\"\n"
    "fi\n"
    "unset GIT_LFS_SKIP_SMUDGE\n"
    "pull='! git grep -q filter=lfs -- \":(glob)**/.gitattributes\" || git lfs pull'\n"
    "if ! why=$({ sh -c \"$pull\" && { [ ! -f .gitmodules ] ||\n"
    "    git submodule --quiet foreach --recursive \"$pull\"; }; } 2>&1); then\n"
    "    echo 'Some files in Git LFS are only pointers; `git lfs pull` tries again.'\n"
    "    printf '%s\\n' \"$why\"\n"
    "fi\n";

/* The exit code is the controller's INSIDE_UNSUITED. */
static const char set_remote_script[] =
    NEEDS_GIT "if [ -e .git ] && own=$(git rev-parse --show-object-format) &&\n"
              "    [ \"$own\" != \"${format:-$own}\" ]; then\n"
              "    echo \"the workspace's repository uses $own and that one $format, which git "
              "cannot mix;\" \\\n"
              "        'nothing was changed. Make a new workspace from that address' >&2; exit 3\n"
              "fi\n" CONNECT_ORIGIN "git fetch --quiet origin\n";

static const char locate_script[] =
    NEEDS_GIT "top=$(git rev-parse --show-toplevel)\n"
              "url=$(git config \"remote.$remote.url\") ||\n"
              "    { printf '%s has no remote %s\\n' \"$top\" \"$remote\" >&2; exit 1; }\n"
              "printf '%s\\n' \"${url#berth::}\" \"$top\"\n";

/* By address, so that it works whatever has become of the repository's configuration. */
static const char fetch_script[] = NEEDS_REPOSITORY
    "git fetch \"berth::$url\" \"+refs/heads/${branch:-*}:refs/remotes/$remote/${branch:-*}\"\n";

static const char before_push_script[] = NEEDS_REPOSITORY
    "if [ -z \"$branch\" ]; then\n"
    "    branch=$(git symbolic-ref --quiet HEAD) ||\n"
    "        { echo 'HEAD is on no branch; run git switch -c NAME first' >&2; exit 1; }\n"
    "    branch=${branch#refs/heads/}\n"
    "fi\n"
    "git show-ref --quiet --verify \"refs/heads/$branch\" ||\n"
    "    { printf 'the workspace has no commit on a branch %s\\n' \"$branch\" >&2; exit 1; }\n"
    "printf '%s\\n' \"$branch\"\n"
    "[ ! -f .gitmodules ] || pushed=refs/heads/$branch git submodule --quiet foreach '\n"
    "    at=$(git -C \"$toplevel\" rev-parse -q --verify \"$pushed:$sm_path\") || exit 0\n"
    "    own=$(git rev-list -1 \"$at\" --not --remotes 2>/dev/null) || {\n"
    "        echo \"The submodule $sm_path is at a commit that is not here, so its own\" \\\n"
    "            \"remote may lack it too.\"; exit 0; }\n"
    "    [ -n \"$own\" ] || exit 0\n"
    "    echo \"The submodule $sm_path is at a commit that its own remote lacks, so nobody\" \\\n"
    "        \"else can check it out. git_push does not push submodules.\"' ||\n"
    "    echo 'Whether the submodules have unpushed commits could not be checked.'\n";

static const char upload_lfs_script[] = NEEDS_REPOSITORY
    "git lfs version >/dev/null 2>&1 ||\n"
    "    { echo 'this image has no git-lfs to upload it with; install that' >&2; exit 1; }\n"
    "git -c lfs.customtransfer.berth.path=berth-agent -c lfs.customtransfer.berth.args=git-lfs \\\n"
    "    -c lfs.standalonetransferagent=berth -c lfs.locksverify=false \\\n"
    "    lfs push --object-id \"$url\" $oids >&2\n";

static const char after_push_script[] =
    NEEDS_REPOSITORY "git update-ref -m git_push \"refs/remotes/$remote/$branch\" \"$commit\"\n"
                     "git config \"branch.$branch.remote\" >/dev/null && exit\n"
                     "git config \"branch.$branch.remote\" \"$remote\"\n"
                     "git config \"branch.$branch.merge\" \"refs/heads/$branch\"\n";

static const char *script_named(const char *name)
{
    static const char *const steps[][2] = {
        {"clone", clone_script},           {"set-remote", set_remote_script},
        {"fetch", fetch_script},           {"before-push", before_push_script},
        {"after-push", after_push_script}, {"locate", locate_script},
        {"upload-lfs", upload_lfs_script},
    };

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        if (streq(name, steps[i][0]))
            return steps[i][1];
    return NULL;
}

static int start_step(struct mcp_request *request, struct job **job, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *env = cJSON_CreateObject();

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    const char *script = script_named(json_get_string(params, "step"));
    if (!script)
        return mcp_fail(request, MCP_METHOD_NOT_FOUND, err, "there is no such step");

    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
        json_set_string(env, parameters[i], json_get_string(params, parameters[i]) ?: "");
    json_set_string(env, "name", settings.git_author_name);
    json_set_string(env, "email", settings.git_author_email);
    return process_start(&(struct process_spec){JOB_PRIVATE, .script = script,
                                                .cwd = json_get_string(params, "cwd"), .env = env,
                                                .timeout_ms = STEP_TIMEOUT_MS},
                         job, err);
}

int git_steps_handle(struct mcp_request *request, struct error *err)
{
    CLEANUP(wait_release) struct wait wait = {.ms = 2 * STEP_TIMEOUT_MS};
    AUTO(job_abandon) struct job *job = NULL;
    AUTO_WORK struct work work = {.tool = "git_fetch"};

    if (json_string_is(json_member(request->params, "step"), "fetch"))
        checkpoints_begin_work(&work);
    int r = start_step(request, &job, err) ?: wait_for_job(&wait, job, request, err);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *run = report_run(job, OUTPUT_MAX);
    json_print(&request->result, run);
    return 0;
}
