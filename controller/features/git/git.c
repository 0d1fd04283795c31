#include "controller/features/git/git.h"

#include "controller/base/database.h"
#include "controller/base/findings.h"
#include "controller/base/settings.h"
#include "controller/features/git/clone.h"
#include "controller/features/git/copy.h"
#include "controller/features/git/mirror.h"
#include "controller/features/git/routes.h"
#include "controller/features/git/serve.h"
#include "controller/features/git/token.h"
#include "controller/serve/host_job.h"
#include "lib/base/log.h"
#include "lib/protocol/job_result.h"

extern const struct feature git_feature;
struct git_settings git_settings;

struct repository *repository_of(const struct workspace *workspace)
{
    return workspace_part(workspace, &git_feature);
}

static void remember(const struct workspace *workspace, const cJSON *row)
{
    record_set(&repository_of(workspace)->url, json_get_string(row, "url"));
    record_set(&repository_of(workspace)->branch, json_get_string(row, "branch"));
}

static void free_repository(void *part)
{
    struct repository *repository = part;

    free(repository->url);
    free(repository->branch);
    cJSON_Delete(repository->submodules);
}

int repository_record(struct workspace *workspace, const char *url, const char *branch,
                      struct error *err)
{
    AUTO_JSON cJSON *row = JSON_OF({"id", json_string(workspace->record.id)},
                                   {"url", json_string(url)}, {"branch", json_string(branch)});

    int r = database_query("INSERT OR REPLACE INTO git_repositories VALUES (:id, :url, :branch)",
                           row, NULL, err);
    if (r == 0)
        remember(workspace, row);
    return r;
}

static int load(struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r = database_query("DELETE FROM git_repositories"
                           "  WHERE workspace_id NOT IN (SELECT id FROM workspaces);"
                           "SELECT * FROM git_repositories",
                           NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        const struct workspace *workspace = workspace_by_id(json_get_string(row, "workspace_id"));

        if (workspace)
            remember(workspace, row);
    }
    mirrors_sweep();
    return r;
}

static int started(struct workspace *workspace, const struct rpc_progress *progress,
                   struct error *err)
{
    routes_started(workspace);
    return clone_check_out(workspace, progress, err);
}

static void forget(struct workspace *workspace)
{
    const char *id = workspace->record.id;
    struct error err;

    if ((mirrors_erase(id, NULL, &err)
             ?: database_query_by_id("DELETE FROM git_repositories WHERE workspace_id = :id", id,
                                     &err)) < 0)
        log_line("%s", err.message);
}

static void describe(const struct workspace *workspace, enum view view, cJSON *object)
{
    const struct repository *repository = repository_of(workspace);

    if (view == VIEW_RECORD) {
        json_set_string(object, "repository_url", repository->url);
        json_set_string(object, "branch", repository->branch);
    } else if (view == VIEW_CREATION && *repository->warning) {
        json_set_string(object, "warning", repository->warning);
    }
}

static void check_program(cJSON *findings)
{
    AUTO_RUN struct git_run run = {GIT_ARGS("version"), .repository = NULL};
    struct error err;

    if (git_run_checked(&run, &err) < 0)
        found_warning(findings, "git", "install git, if workspaces are to clone repositories", "%s",
                      err.message);
}

void git_reply(struct call *call, int64_t exit_code, struct slice output, struct slice errors,
               int64_t started_at)
{
    job_result_write(&(struct job_result){.id = host_job_id(call),
                                          .exit_code = exit_code,
                                          .duration_ms = now_ms() - started_at,
                                          .output = {output, errors}},
                     call->result);
}

/* clang-format off */
static const struct setting git_table[] = {
    {"ENABLE_GIT_PUSH", SETTING_BOOL, &git_settings.enable_push, "false",
     .help = "whether git_push and plain git push work", .flags = SETTING_LIVE},
    {"GITHUB_TOKEN", SETTING_TEXT,
     .help = "for private repositories and pushes, on any git host; read from the env file at each use",
     .flags = SETTING_SECRET | SETTING_RELOADED},
    {"BERTH_GIT_TOKENS", SETTING_TEXT,
     .help = "a token for each git host, as HOST=TOKEN or HOST=USER:TOKEN with commas between; read at each use",
     .flags = SETTING_SECRET | SETTING_RELOADED, .check = git_logins_check},
    {"BERTH_GIT_USER", SETTING_TEXT,
     .help = "the user name that goes with GITHUB_TOKEN, if its kind does not tell; read at each use",
     .flags = SETTING_RELOADED},
    {"ALLOWED_GIT_HOSTS", SETTING_LIST, &git_settings.hosts, "github.com",
     .help = "the hosts that repositories may come from, each with a port if not the usual one",
     .flags = SETTING_LIVE, .changed = routes_changed},
    {"BERTH_GIT_TOKEN_HOST", SETTING_TEXT, &git_settings.token_host,
     .help = "the host that gets GITHUB_TOKEN; github.com if that is allowed, else the first allowed",
     .flags = SETTING_LIVE},
    {"BERTH_GIT_REPOS", SETTING_LIST, &git_settings.repos,
     .help = "patterns for the repositories that get the token and pushes, from any workspace; !PATTERN excludes. "
             "If unset, any can be a workspace's own, and each workspace has only that",
     .flags = SETTING_LIVE, .changed = routes_changed},
    {"BERTH_GIT_BRANCHES", SETTING_LIST, &git_settings.branches, "*",
     .help = "patterns for the branches that may be pushed; !PATTERN excludes",
     .flags = SETTING_LIVE},
    {"BERTH_GIT_TAGS", SETTING_LIST, &git_settings.tags,
     .help = "patterns for the tags that may be pushed, if not those of BERTH_GIT_BRANCHES",
     .flags = SETTING_LIVE},
    {"BERTH_GIT_FORCE", SETTING_LIST, &git_settings.force,
     .help = "patterns for the branches that may be rewritten or deleted; refs/tags/PATTERN is for tags",
     .flags = SETTING_LIVE},
    {"BERTH_GIT_PUSH_OPTIONS", SETTING_LIST, &git_settings.push_options,
     "ci.skip,merge_request.create,merge_request.draft,merge_request.target=*,merge_request.title=*",
     .help = "patterns for what git push -o may tell the remote", .flags = SETTING_LIVE},
    {"BERTH_GIT_MAX_PUSH", SETTING_SIZE, &git_settings.max_push, "2g",
     "the most that one push, or one file in Git LFS, may take from a workstation", .min = 1, .flags = SETTING_LIVE},
    {0},
};
/* clang-format on */

const struct feature git_feature = {
    .name = "git",
    .tools = TOOLS(&git_fetch_tool, &git_push_tool, &admin_set_remote_tool),
    .workspace_verbs = CLI_VERBS(&set_remote_verb),
    .settings = git_table,
    .outward_methods = METHODS({"berth/git/remote", serve_remote, MCP_TAKES_STREAM},
                               {"berth/git/lfs", serve_lfs, MCP_TAKES_STREAM}),
    .migrations = MIGRATIONS(
        "CREATE TABLE git_repositories (workspace_id TEXT PRIMARY KEY, url TEXT, branch TEXT);"
        "INSERT INTO git_repositories SELECT id, repository_url, branch FROM workspaces"
        "  WHERE coalesce(repository_url, branch) NOT NULL;"
        "ALTER TABLE workspaces DROP COLUMN repository_url;"
        "ALTER TABLE workspaces DROP COLUMN branch",
        "CREATE TABLE git_pushed_submodules ("
        "  origin TEXT NOT NULL, parent TEXT NOT NULL COLLATE NOCASE,"
        "  submodule TEXT NOT NULL COLLATE NOCASE, PRIMARY KEY (origin, parent, submodule))"),
    .part_size = sizeof(struct repository),
    .free_part = free_repository,
    .start = load,
    .check = check_program,
    .create_params = PARAMS(
        {"repository_url", PARAM_STRING, .description = "Cloned to /workspace. May be private."},
        {"branch", PARAM_STRING, .description = "An existing one, if not the default."}),
    .create_options =
        CLI_OPTIONS({"repository-url", "URL", "clone this repository into it", 0},
                    {"branch", "BRANCH", "check this out, if not the default one", 0}),
    .suggest_name = clone_suggest_name,
    .plan = clone_plan,
    .created = clone_record,
    .starting = clone_download,
    .started = started,
    .watch = routes_connected,
    .describe_for_copy = copy_describe,
    .copied = copy_record,
    .pruned = forget,
    .describe = describe,
};
