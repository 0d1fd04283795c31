/*
 * Adopts the workspaces of a Cloud Sandbox 0.1 or 0.2 data folder where they lie:
 * workspaces/<uuid>/{repo,home,docker,workspace.json}. Nothing there is moved or rewritten.
 */
#include "controller/backend/docker/docker_storage.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "controller/client/report.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/storage.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define RECORD_FILE_MAX (64 * KIB)

/* That product ran its nested Docker on vfs. With any other driver its images would not be seen. */
#define ADOPTED_STORAGE_DRIVER "vfs"

static bool has_folder(const char *parent, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    struct stat st;

    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int read_their_record(const char *folder, cJSON **theirs, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/workspace.json", folder);
    AUTO_BUF struct buf file = BUF_LIMITED(RECORD_FILE_MAX);

    int r = fs_read(path, &file, err);
    if (r < 0)
        return r;
    struct slice text = buf_slice(&file);
    slice_eat(&text, UTF8_BOM);
    return json_parse(text, theirs, err) < 0 ? error_wrap(err, EINVAL, "%s", path) : 0;
}

static int check_adoptable(const char *folder, const char *id, struct error *err)
{
    if (!id || !workspace_is_uuid(id) || !streq(id, strrchr(folder, '/') + 1))
        return error_set(err, EINVAL, "the id in its workspace.json is not the folder's name");
    if (!has_folder(folder, "repo"))
        return error_set(err, ENOENT, "it has no repo folder");

    const struct workspace *other = workspace_by_prefix(id);
    if (other)
        return error_set(err, streq(other->record.id, id) ? EALREADY : EEXIST,
                         "its id begins like that of %s", other->record.name);
    return 0;
}

/* What workspace_create would have been given. */
static cJSON *make_arguments(const cJSON *theirs)
{
    const char *branch =
        json_get_string(theirs, "resolvedBranch") ?: json_get_string(theirs, "requestedBranch");

    return JSON_OF({"repository_url", json_string(json_get_string(theirs, "repositoryUrl"))},
                   {"branch", json_string(branch)});
}

static char *free_name(const cJSON *arguments, const char *id)
{
    AUTO_FREE char *usual = workspace_suggest_name(arguments) ?: xstrdup("imported");

    if (workspace_check_name(usual, IGNORE_ERROR) == 0 && !workspace_find(usual))
        return TAKE_PTR(usual);
    return xasprintf("%.*s-%.*s", WORKSPACE_NAME_MAX - JOB_PREFIX_LEN - 1, usual, JOB_PREFIX_LEN,
                     id);
}

static int64_t parse_time(const char *text, int64_t fallback)
{
    struct tm utc = {0};

    return text && strptime(text, "%Y-%m-%dT%H:%M:%S", &utc) ? (int64_t)timegm(&utc) * 1000
                                                             : fallback;
}

static struct record make_record(const char *folder, const cJSON *theirs, const cJSON *arguments)
{
    const char *id = json_get_string(theirs, "id");
    AUTO_FREE char *name = free_name(arguments, id);
    AUTO_FREE char *data_dir = realpath(settings.data_dir, NULL);
    AUTO_FREE char *usual_folder = xasprintf("%s/workspaces/%s", data_dir ?: "", id);
    struct record record = workspace_default_record(name);

    record_set(&record.id, id);
    record_set(&record.backend, docker_backend.name);
    record.storage = STORAGE_BIND;
    record_set(&record.folder, streq(folder, usual_folder) ? NULL : folder);
    if (has_folder(folder, "docker"))
        record_set(&record.storage_driver, ADOPTED_STORAGE_DRIVER);
    record.created_at = parse_time(json_get_string(theirs, "createdAt"), record.created_at);
    return record;
}

/* Version 0.1 had only the repo folder. */
static int ready_files(const struct record *record, const void *logins, struct error *err)
{
    int r = storage_make(record, err);

    if (r == 0 && logins)
        r = docker_storage_copy_logins(record, logins, err);
    return r == 0 && record->profile == PROFILE_HARDENED ? storage_chown(record, err) : r;
}

static int adopt(const char *folder, const char *logins, cJSON *entry, struct error *err)
{
    AUTO_JSON cJSON *theirs = NULL;

    int r = read_their_record(folder, &theirs, err)
                ?: check_adoptable(folder, json_get_string(theirs, "id"), err);
    if (r < 0)
        return r;

    cJSON *arguments = make_arguments(theirs);
    struct record record = make_record(folder, theirs, arguments);
    AUTO_WORKSPACE struct workspace *workspace = workspace_add(&record);
    workspace->arguments = arguments;
    json_set_string(entry, "name", workspace->record.name);
    return workspace_adopt(workspace, ready_files, logins, err);
}

static int run_import(struct call *call, struct error *err)
{
    AUTO_FREE char *root = realpath(arg_string(call, "folder"), NULL);
    CLEANUP(globfree) glob_t found = {0};

    if (!root)
        return error_errno(err, "cannot open %s", arg_string(call, "folder"));
    AUTO_FREE char *logins = arg_bool(call, "logins") ? xasprintf("%s/shared-auth", root) : NULL;
    if (logins && !has_folder(root, "shared-auth"))
        return error_set(err, ENOENT, "there is no %s to copy logins from", logins);
    if (fs_glob(root, "workspaces/*/workspace.json", 0, &found) != 0)
        return error_set(
            err, ENOENT,
            "%s holds no workspaces/<id>/workspace.json; name Cloud Sandbox's data folder", root);

    call_set_result(call, cJSON_CreateArray());
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = dirname(found.gl_pathv[i]);
        cJSON *entry = json_append_object(call->result);

        json_set_string(entry, "id", strrchr(folder, '/') + 1);
        int r = adopt(folder, logins, entry, err);
        json_set_string(entry, "outcome",
                        r == 0           ? "adopted"
                        : r == -EALREADY ? "adopted before"
                                         : "failed");
        if (r < 0 && r != -EALREADY)
            json_set_string(entry, "error", err->message);
    }
    return 0;
}

static const struct tool admin_import_tool = {
    .name = "admin_import",
    .access = TOOL_FOR_OWNER,
    .params =
        PARAMS({"folder", PARAM_STRING, .required = true}, {.name = "logins", .type = PARAM_BOOL}),
    .run = run_import,
};

static int run_verb(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *folder = realpath(cli->operands[0], NULL);
    if (!folder)
        return error_errno(err, "cannot open %s", cli->operands[0]);

    cJSON *arguments = client_arguments(cli);
    json_set_string(arguments, "folder", folder);
    return client_call_and_report(cli, "admin_import", arguments, "There is nothing to adopt.",
                                  err);
}

static const struct cli_verb import_verb = {
    .name = "import",
    .operands = "FOLDER",
    .summary = "Adopt the workspaces in a Cloud Sandbox data folder, where they lie.\n"
               "Stop that product and its containers first.",
    .example = "berth workspace import ~/cloud-sandbox/data --logins",
    .options =
        CLI_OPTIONS({"logins", NULL, "copy its shared-auth folder into each home folder", 0}),
    .run = run_verb,
};

const struct feature import_feature = {
    .name = "import",
    .tools = TOOLS(&admin_import_tool),
    .workspace_verbs = CLI_VERBS(&import_verb),
};
