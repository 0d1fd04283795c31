#include "controller/features/folder/verbs.h"

#include "controller/base/settings.h"
#include "controller/client/client.h"
#include "controller/client/prompt.h"
#include "controller/features/folder/base.h"
#include "controller/features/folder/commits.h"
#include "controller/features/folder/merge.h"
#include "controller/features/folder/objects.h"
#include "controller/features/folder/patch.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/review.h"
#include "lib/base/fs.h"
#include "lib/base/temporary.h"

#define ANSWER_MAX 64

/* For ./berth, which must know the folder before it can show it to this program. */
#define OPTION_LOCATE                                                                              \
    {                                                                                              \
        "locate-from", "FOLDER", NULL, 0                                                           \
    }

int verbs_list(const struct cli *cli, cJSON **list, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;
    AUTO_JSON cJSON *result = NULL;

    int r = client_connect(cli, &(struct client_session){0}, &daemon, err)
                ?: rpc_call(daemon, FOLDER_LIST_METHOD, NULL, &result, err);
    if (r == -EOPNOTSUPP)
        return error_set(
            err, r, "the controller that is running is older than this command; run `berth stop`");
    if (r == 0)
        *list = cJSON_DetachItemFromObjectCaseSensitive(result, "workspaces");
    return r;
}

static int open_by_daemon(const void *cli, const char *id, const char *method, const cJSON *params,
                          struct stream **stream, struct error *err)
{
    return client_open_workspace(cli, id, method, params, stream, NULL, err);
}

int verbs_open(const struct cli *cli, const cJSON *entry, struct folder **folder, struct error *err)
{
    AUTO_FREE char *notes = settings_data_path("temporary");

    temporary_start(notes);
    return folder_open(json_get_string(entry, "id"), json_get_string(entry, "name"),
                       (struct folder_agent){open_by_daemon, cli}, folder, err);
}

int verbs_read_includes(const struct cli *cli, const char *folder, cJSON *includes,
                        struct error *err)
{
    int r = 0;

    for (const struct cli_given *given = cli->given; r == 0 && given->name; given++)
        if (streq(given->name, "include"))
            r = folder_add_include(folder, given->value, includes, err);
    return r;
}

static int find_by_name(const cJSON *list, const char *name, const cJSON **found, struct error *err)
{
    const cJSON *entry;

    cJSON_ArrayForEach(entry, list) {
        if (!streq(name, json_get_string(entry, "name")) &&
            !streq(name, json_get_string(entry, "id")))
            continue;
        if (!json_get(entry, "folder"))
            return error_set(err, EINVAL, "%s was not made from a folder; `berth cp` copies files",
                             name);
        *found = entry;
        return 0;
    }
    return error_set(err, ENOENT,
                     "no workspace is called \"%s\"; `berth workspace list` shows them", name);
}

/* Of the folders that hold `here`, the nearest counts. */
static int find_by_place(const cJSON *list, const char *here, const cJSON **found,
                         struct error *err)
{
    AUTO_BUF struct buf names = {0};
    size_t nearest = 0, count = 0;
    const cJSON *entry;

    cJSON_ArrayForEach(entry, list) {
        AUTO_FREE char *path = folder_path_of(json_get(entry, "folder"));

        if (!path || !skip_folder(here, path) || strlen(path) < nearest)
            continue;
        if (strlen(path) > nearest)
            buf_truncate(&names, count = 0);
        nearest = strlen(path);
        buf_printf(&names, "%s%s", count++ ? ", " : "", json_get_string(entry, "name"));
        *found = entry;
    }
    if (count > 1)
        return error_set(err, EINVAL, "this folder has several workspaces, so name one: %s",
                         buf_string(&names));
    return count ? 0
                 : error_set(err, ENOENT,
                             "no workspace was made from %s; name one, or run `berth workspace "
                             "create --folder .`",
                             here);
}

/* Leaves *folder NULL if it was only asked where that is. */
static int open_chosen(const struct cli *cli, const char *name, struct folder **folder,
                       struct error *err)
{
    const char *locate_from = cli_option(cli, "locate-from");
    AUTO_FREE char *here = xstrdup(locate_from) ?: realpath(".", NULL);
    AUTO_JSON cJSON *list = NULL;
    const cJSON *entry = NULL;

    int r = verbs_list(cli, &list, err)
                ?: name ? find_by_name(list, name, &entry, err)
                        : find_by_place(list, here ?: "", &entry, err);
    if (r < 0)
        return r;
    AUTO_FREE char *path = folder_path_of(json_get(entry, "folder"));
    if (locate_from)
        return cli_printf(err, "%s\n", path);
    if ((r = verbs_open(cli, entry, folder, err)) == 0 && !folder_is_filled((*folder)->id))
        return error_set(err, EAGAIN,
                         "the folder's first copy was cut short; run `berth workspace create %s "
                         "--folder %s` again",
                         (*folder)->name, path);
    return r;
}

static int read_workspace(struct folder *folder, struct offer *offer, cJSON *report,
                          struct error *err)
{
    return merge_read_offer(folder, IN_WORKSPACE, offer, report, err)
               ?: review_changes(folder->path, &offer->changes, report, err);
}

static void list_changes(const struct offer *offer, cJSON *report)
{
    json_set(report, "changes", cJSON_CreateArray());
    for (size_t i = 0; i < offer->changes.count; i++)
        report_change(report, &offer->changes.at[i]);
}

static int print_summary(const struct folder *folder, const struct offer *offer, cJSON *report,
                         bool aside, struct error *err)
{
    list_changes(offer, report);
    report_shorten(report, SHORT_LIST);
    if (offer->changes.count)
        report_note(report,
                    "`berth diff %s` shows the changes, and `berth pull --apply %s` merges them "
                    "into the folder.",
                    folder->name, folder->name);
    else
        report_note(report, "No file has changed in %s.", folder->name);
    return report_print(report, aside, err);
}

int verbs_print_summary(const struct cli *cli, const char *workspace, struct error *err)
{
    AUTO_JSON cJSON *report = cJSON_CreateObject();
    AUTO_FOLDER struct folder *folder = NULL;
    AUTO_OFFER struct offer offer = {0};

    int r = open_chosen(cli, workspace, &folder, err);
    if (r < 0 || !folder)
        return r;
    return read_workspace(folder, &offer, report, err)
               ?: print_summary(folder, &offer, report, true, err);
}

static int print_diff(const struct cli *cli, const struct folder *folder, const struct offer *offer,
                      struct error *err)
{
    const char *form = cli_option(cli, "stat") ? "--stat" : "--patch";
    AUTO_BUF struct buf text = {0}, shown = {0};

    if (cli_option(cli, "raw") && !cli_option(cli, "stat"))
        return patch_of_changes(folder, &offer->changes, &text, err)
                   ?: cli_print(buf_slice(&text), err);
    int r = objects_diff(folder, &offer->changes, WORDS(form), &text, err);
    if (r < 0)
        return r;
    report_make_visible(&shown, buf_slice(&text), true);
    if ((r = buf_check(&shown, "the diff", err)) == 0 &&
        (r = fd_write_all(STDOUT_FILENO, buf_slice(&shown))) < 0)
        return error_sys(err, r, "cannot write to standard output");
    return r;
}

static int run_diff(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *report = cJSON_CreateObject();
    AUTO_FOLDER struct folder *folder = NULL;
    AUTO_OFFER struct offer offer = {0};

    int r = open_chosen(cli, cli->operands[0], &folder, err);
    if (r < 0 || !folder || (r = read_workspace(folder, &offer, report, err)) < 0)
        return r;
    if (cli_option(cli, "json")) {
        list_changes(&offer, report);
        return cli_print_json(report, err);
    }
    if (cli_option(cli, "summary"))
        return print_summary(folder, &offer, report, false, err);
    return print_diff(cli, folder, &offer, err) ?: report_print(report, true, err);
}

const struct cli_verb diff_verb = {
    .name = "diff",
    .operands = "[WORKSPACE]",
    .summary = "Show what has changed in a workspace that was made from a folder, and is not yet "
               "in that folder.\n"
               "With no name, it is the current folder's workspace.",
    .example = "berth diff --stat",
    .options = CLI_OPTIONS(
        {"stat", NULL, "only count the lines in each file", 0},
        {"summary", NULL, "only name the first few files", 0},
        {"raw", NULL, "a patch for `git apply`, with binary files, and control codes as they are",
         0},
        CLI_OPTION_JSON, OPTION_LOCATE),
    .run = run_diff,
};

/* Exits with 1 if anything is left for the owner to settle. */
static int conclude(const struct cli *cli, cJSON *report, const char *if_nothing, struct error *err)
{
    bool is_unsettled = json_get(report, "conflicts") || json_get(report, "refused");

    if (!is_unsettled && !json_get(report, "changes") && !json_get(report, "notes"))
        report_note(report, "%s", if_nothing);
    return (cli_option(cli, "json") ? cli_print_json(report, err)
                                    : report_print(report, false, err))
               ?: is_unsettled;
}

/* What is applied is the very snapshot that was reviewed, whatever the workspace does meanwhile. */
static int ask_consent(const struct cli *cli, const cJSON *report, struct error *err)
{
    AUTO_JSON cJSON *review =
        JSON_OF({"review", cJSON_Duplicate(json_get(report, "review"), true)});
    AUTO_BUF struct buf answer = BUF_LIMITED(ANSWER_MAX);

    int r = review->child ? report_print(review, true, err) : 0;
    if (r < 0 || !review->child || cli_option(cli, "yes"))
        return r;
    if (isatty(STDIN_FILENO) &&
        (r = prompt_read("Apply them too? [y/N] ", false, &answer, err)) < 0)
        return r;
    if (slice_is_any_case(slice_trim(buf_slice(&answer)), "y") ||
        slice_is_any_case(slice_trim(buf_slice(&answer)), "yes"))
        return 0;
    return error_set(err, EPERM,
                     "nothing was applied; read those files in `berth diff`, and then pass --yes");
}

static int run_pull(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *report = cJSON_CreateObject();
    AUTO_FOLDER struct folder *folder = NULL;
    AUTO_OFFER struct offer offer = {0};

    int r = open_chosen(cli, cli->operands[0], &folder, err);
    if (r < 0 || !folder)
        return r;
    if (!cli_option(cli, "apply"))
        return commits_pull(folder, report, err)
                   ?: conclude(cli, report,
                               "The workspace has no new commits. `berth pull --apply` also brings "
                               "what is not committed.",
                               err);

    r = read_workspace(folder, &offer, report, err) ?: ask_consent(cli, report, err);
    if (!cli_option(cli, "json"))
        cJSON_DeleteItemFromObjectCaseSensitive(report, "review");
    return r ?: merge_take_offer(folder, &offer, report, err) ?: conclude(cli, report, "The folder has all of the workspace's changes.", err);
}

const struct cli_verb pull_verb = {
    .name = "pull",
    .operands = "[WORKSPACE]",
    .summary = "Bring a workspace's commits back to its folder, as the branch berth/WORKSPACE.",
    .example = "berth pull --apply",
    .options = CLI_OPTIONS(
        {"apply", NULL, "instead, merge all of its work, committed or not, into the folder's files",
         0},
        {"yes", NULL, "do not ask about files that editors and shells run", 'y'}, CLI_OPTION_JSON,
        OPTION_LOCATE),
    .run = run_pull,
};

static int run_sync(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *report = cJSON_CreateObject();
    AUTO_FOLDER struct folder *folder = NULL;
    AUTO_OFFER struct offer offer = {0};
    AUTO_STREAM struct stream *work = NULL;

    int r = open_chosen(cli, cli->operands[0], &folder, err);
    if (r < 0 || !folder)
        return r;
    r = verbs_read_includes(cli, folder->path, json_get(folder->record, "includes"), err)
            ?: folder_save(folder, err);
    r = r ?: base_hold_together(folder, &work, err);
    r = r ?: merge_read_offer(folder, IN_FOLDER, &offer, report, err) ?: merge_take_offer(folder, &offer, report, err);
    return r ?: commits_send(folder, report, err) ?: conclude(cli, report, "The workspace has all of the folder's changes.", err);
}

const struct cli_verb sync_verb = {
    .name = "sync",
    .operands = "[WORKSPACE]",
    .summary = "Merge a folder's newer changes into its workspace, and send its new commits.",
    .example = "berth sync --include .env.test",
    .options = CLI_OPTIONS(
        {"include", "PATH",
         "from now on, also copy this, though it is ignored or a key; may be repeated", 0},
        CLI_OPTION_JSON, OPTION_LOCATE),
    .run = run_sync,
};
