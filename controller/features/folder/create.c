#include "controller/client/client.h"
#include "controller/features/folder/fill.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/verbs.h"
#include "controller/workspace/workspace.h"
#include "lib/json/filename.h"

#define STEM_MAX 48
#define SUFFIX_LEN 6

char *create_name_for(const char *path)
{
    const char *slash = strrchr(path, '/');

    return workspace_name_from(slash ? slash + 1 : path) ?: xstrdup("folder");
}

static const cJSON *entry_named(const cJSON *list, const char *name)
{
    const cJSON *entry;

    cJSON_ArrayForEach(entry, list)
        if (streq(name, json_get_string(entry, "name")))
            return entry;
    return NULL;
}

static bool is_of(const cJSON *entry, const char *path)
{
    AUTO_FREE char *folder = folder_path_of(json_get(entry, "folder"));

    return streq(folder, path);
}

/* The folder's own name; but if another workspace has that, with a mark that its path gives. */
static char *usual_name(const cJSON *list, const char *path)
{
    AUTO_FREE char *plain = create_name_for(path);
    const cJSON *holder = entry_named(list, plain);
    char digest[SHA256_HEX_SIZE];

    digest_sha256_hex(slice_of(path), digest);
    AUTO_FREE char *marked = xasprintf("%.*s-%.*s", STEM_MAX, plain, SUFFIX_LEN, digest);
    return (holder ? !is_of(holder, path) : entry_named(list, marked) != NULL) ? TAKE_PTR(marked)
                                                                               : TAKE_PTR(plain);
}

/* Returns 1 if it had been filled already. */
static int fill(const struct cli *cli, const cJSON *workspace, const cJSON *includes, cJSON *report,
                struct error *err)
{
    AUTO_FOLDER struct folder *folder = NULL;

    int r = verbs_open(cli, workspace, &folder, err);
    if (r < 0 || folder_is_filled(folder->id))
        return r ?: 1;
    json_set(folder->record, "includes", cJSON_Duplicate(includes, true));
    return fill_workspace(folder, report, err);
}

/* A workspace that was made for a copy which then fails is destroyed again. */
static int make(const struct cli *cli, const char *tool, const cJSON *given, const char *name,
                const char *path, bool exists, cJSON **status, struct error *err)
{
    AUTO_JSON cJSON *arguments = given ? cJSON_Duplicate(given, true) : cJSON_CreateObject();
    AUTO_JSON cJSON *includes = cJSON_CreateArray(), *report = cJSON_CreateObject();

    cJSON_DeleteItemFromObjectCaseSensitive(arguments, "folder");
    cJSON_DeleteItemFromObjectCaseSensitive(arguments, "include");
    JSON_SET(arguments, {"name", json_string(name)},
             {STREAMED_FOLDER, filename_json(slice_of(path))});
    int r = verbs_read_includes(cli, path, includes, err)
                ?: client_call_tool(cli, tool, arguments, status, err);
    if (r < 0)
        return r;

    const cJSON *workspace = json_get(*status, "workspace");
    AUTO_JSON cJSON *which =
        JSON_OF({"workspace_id", json_string(json_get_string(workspace, "id"))});
    if ((r = fill(cli, workspace, includes, report, err)) < 0 && !exists)
        client_call_tool(cli, "workspace_destroy", which, NULL, IGNORE_ERROR);
    if (r < 0)
        return error_wrap(err, r, "cannot copy %s", path);
    if (r == 1)
        report_note(
            report,
            "It has the folder already. `berth sync` sends what is newer, and takes --include.");
    else
        report_note(report, "Copied %lld file%s from %s.%s",
                    (long long)json_get_int(report, "files", 0),
                    json_get_int(report, "files", 0) == 1 ? "" : "s", path,
                    json_get(report, "leftOut")
                        ? " `berth sync --include PATH` adds a file that was left out."
                        : "");
    json_set(*status, "copied", TAKE_PTR(report));
    return 0;
}

static int print_copied(const cJSON *status, bool aside, struct error *err)
{
    report_shorten(json_get(status, "copied"), SHORT_LIST);
    return report_print(json_get(status, "copied"), aside, err);
}

int create_from_cli(const struct cli *cli, const char *tool, const cJSON *arguments,
                    struct error *err)
{
    AUTO_JSON cJSON *list = NULL, *status = NULL;
    AUTO_FREE char *path = NULL;

    if (!cli_option(cli, "folder"))
        return cli_option(cli, "include") ? error_set(err, CLI_EUSAGE, "--include needs --folder")
                                          : 0;
    int r = verbs_list(cli, &list, err) ?: folder_check(cli_option(cli, "folder"), &path, err);
    if (r != 0)
        return r;

    AUTO_FREE char *name = xstrdup(json_get_string(arguments, "name")) ?: usual_name(list, path);
    r = make(cli, tool, arguments, name, path, entry_named(list, name) != NULL, &status, err);
    if (r < 0 || cli_option(cli, "json"))
        return r ?: cli_print_json(status, err) ?: 1;
    const cJSON *workspace = json_get(status, "workspace");
    return print_copied(status, false, err)
               ?: cli_printf(err, "%s (%s) is %s.\n", name, json_get_string(workspace, "id"), json_get_string(workspace, "state")) ?: 1;
}

/* With no name: the one that has the usual name; else the folder's only one; else a new one. */
static char *choose_name(const cJSON *list, const char *path)
{
    AUTO_FREE char *usual = usual_name(list, path);
    const cJSON *entry, *only = NULL;
    int count = 0;

    cJSON_ArrayForEach(entry, list)
        if (is_of(entry, path) && count++ == 0)
            only = entry;
    return count == 1 ? xstrdup(json_get_string(only, "name")) : TAKE_PTR(usual);
}

int create_find_or_make(const struct cli *cli, const struct folder_request *request,
                        struct folder_workspace *found, struct error *err)
{
    AUTO_JSON cJSON *list = NULL, *status = NULL;
    AUTO_FREE char *path = NULL;

    int r = verbs_list(cli, &list, err) ?: folder_check(request->folder ?: ".", &path, err);
    if (r != 0)
        return r;
    AUTO_FREE char *name = xstrdup(request->name) ?: choose_name(list, path);
    const cJSON *entry = entry_named(list, name);
    const char *tool =
        json_get(request->arguments, "profile") ? "admin_create" : "workspace_create";

    bool is_new = !is_of(entry, path) || !folder_is_filled(json_get_string(entry, "id"));
    if (is_new && (r = make(cli, tool, request->arguments, name, path, entry != NULL, &status, err)
                           ?: print_copied(status, true, err)) < 0)
        return r;
    const char *id = json_get_string(is_new ? json_get(status, "workspace") : entry, "id");
    AUTO_FREE char *part = folder_recall(id, "part");
    *found = (struct folder_workspace){xstrdup(id), TAKE_PTR(name),
                                       part && *part ? TAKE_PTR(part) : NULL, is_new};
    return 0;
}
