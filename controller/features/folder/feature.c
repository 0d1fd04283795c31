/* Workspaces that are made from a folder: the descriptor, and the daemon's side. */
#include "controller/base/settings.h"
#include "controller/copy/handover.h"
#include "controller/copy/owner_path.h"
#include "controller/features/folder/fill.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/verbs.h"
#include "lib/json/filename.h"

extern const struct feature folder_feature;

struct origin {
    char *folder;  /* as the owner knows it; NULL if the workspace has none */
    cJSON *copied; /* the report of a copy that the daemon made */
};

static struct origin *origin_of(const struct workspace *workspace)
{
    return workspace_part(workspace, &folder_feature);
}

static void free_origin(void *part)
{
    struct origin *origin = part;

    free(origin->folder);
    cJSON_Delete(origin->copied);
}

static int load(UNUSED struct error *err)
{
    const struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        origin_of(workspace)->folder = folder_recall(workspace->record.id, "folder");
    return 0;
}

static char *suggest_name(const cJSON *arguments)
{
    AUTO_FREE char *name = transfer_item_name(json_get_string(arguments, "folder") ?: ".");

    return name ? create_name_for(name) : NULL;
}

/* Gives the path as the owner knows it, and sets "reach" to all that the caller may read. */
static int find_in_input(const struct principal *principal, cJSON *arguments, char **path,
                         struct error *err)
{
    AUTO_INPUT struct input input = {0};
    AUTO_FREE char *real = NULL;

    int r = handover_find_input(principal, json_get_string(arguments, "folder"), &input, err)
                ?: folder_check(input.real, &real, err);
    if (r != 0)
        return error_wrap(err, r, "folder");

    int own = principal_is_guest(principal) ? (int)strcspn(input.name, "/") : 0;
    AUTO_FREE char *reach = xasprintf("%s/%.*s", settings.input_dir, own, input.name);
    json_set(arguments, "reach", filename_json(slice_of(reach)));
    *path = owner_path_from_ours(real);
    return 0;
}

static int plan(cJSON *arguments, const struct workspace *existing,
                const struct principal *principal, struct error *err)
{
    const char *typed = json_get_string(arguments, "folder");
    AUTO_FREE char *path = folder_path_of(json_get(arguments, STREAMED_FOLDER));

    if (!typed && !path)
        return 0;
    if (path && (typed || principal->role != ROLE_OWNER))
        return error_set(err, EPERM, STREAMED_FOLDER " is for the command line; use folder");
    if (json_get(arguments, "repository_url"))
        return error_set(err, EINVAL,
                         "a workspace starts from a folder or from repository_url, not from both");
    int r = typed ? find_in_input(principal, arguments, &path, err) : 0;
    if (r == 0 && existing && !streq(path, origin_of(existing)->folder))
        return workspace_refuse_different(existing, "folder", err);
    if (r == 0)
        json_set(arguments, STREAMED_FOLDER, filename_json(slice_of(path)));
    return r;
}

static int remember(struct workspace *workspace, const cJSON *arguments, struct error *err)
{
    char *path = folder_path_of(json_get(arguments, STREAMED_FOLDER));
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    if (!path)
        return 0;
    origin_of(workspace)->folder = path;
    next.filling |= json_get_string(arguments, "folder") != NULL;
    return workspace_update(workspace, &next, err)
               ?: folder_remember(workspace->record.id, path, json_get(arguments, "reach"), err);
}

static int open_by_link(const void *workspace, UNUSED const char *id, const char *method,
                        const cJSON *params, struct stream **stream, struct error *err)
{
    return link_open_stream((struct workspace *)workspace, method, params, stream, NULL, err);
}

static int fill_from_input(struct workspace *workspace, const struct rpc_progress *progress,
                           struct error *err)
{
    struct origin *origin = origin_of(workspace);
    AUTO_JSON cJSON *report = cJSON_CreateObject();
    AUTO_FOLDER struct folder *folder = NULL;

    if (!workspace->record.filling || !origin->folder)
        return 0;
    if (progress)
        progress->report("Copying the folder", progress->context);
    int r = link_require(workspace, 3, "folder", err)
                ?: folder_open(workspace->record.id, workspace->record.name,
                               (struct folder_agent){open_by_link, workspace}, &folder, err);
    if (r != 0)
        return r;
    folder->reach = folder_path_of(json_get(folder->record, "reach")) ?: xstrdup("");
    if ((r = fill_workspace(folder, report, err)) < 0)
        return error_wrap(err, r, "cannot copy the folder");
    report_note(report, "The user takes your changes back with `berth pull --apply`.");
    report_shorten(report, SHORT_LIST);
    cJSON_Delete(origin->copied);
    origin->copied = TAKE_PTR(report);
    return 0;
}

static void forget(struct workspace *workspace)
{
    folder_forget(workspace->record.id);
}

static void describe(const struct workspace *workspace, enum view view, cJSON *object)
{
    const struct origin *origin = origin_of(workspace);

    if (view == VIEW_RECORD && origin->folder)
        json_set(object, "folder", filename_json(slice_of(origin->folder)));
    else if (view == VIEW_CREATION && origin->copied)
        json_set(object, "copied", cJSON_Duplicate(origin->copied, true));
}

/* Unlike admin_list, this asks nothing of the engine. */
static int list(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *result = JSON_OF({"workspaces", cJSON_CreateArray()});
    const struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (workspace_is_kept(workspace))
            describe(workspace, VIEW_RECORD,
                     JSON_SET(json_append_object(result->child),
                              {"id", json_string(workspace->record.id)},
                              {"name", json_string(workspace->record.name)}));
    json_print(&request->result, result);
    return 0;
}

const struct feature folder_feature = {
    .name = "folder",
    .verbs = CLI_VERBS(&diff_verb, &pull_verb, &sync_verb),
    .owner_methods = METHODS({FOLDER_LIST_METHOD, list, 0}),
    .part_size = sizeof(struct origin),
    .free_part = free_origin,
    .start = load,
    .create_params =
        PARAMS({"folder", PARAM_STRING,
                .description = "Under the user's input folder. Copied in with its git state."},
               {STREAMED_FOLDER, PARAM_STRING, .unlisted = true}),
    .create_options = CLI_OPTIONS(
        {"folder", "FOLDER", "copy this folder into it, with its history and uncommitted work", 0},
        {"include", "PATH",
         "also copy this path of the folder, though it is ignored or a key; may be repeated", 0}),
    .create_from_cli = create_from_cli,
    .folders = &(const struct folders){create_find_or_make, verbs_print_summary},
    .suggest_name = suggest_name,
    .plan = plan,
    .created = remember,
    .started = fill_from_input,
    .pruned = forget,
    .describe = describe,
};
