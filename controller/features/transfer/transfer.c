#include "controller/features/transfer/transfer.h"

#include "controller/base/settings.h"
#include "controller/features/transfer/attachment.h"
#include "controller/features/transfer/download.h"
#include "controller/workspace/lifecycle.h"

#define LINK_LIFETIME_MAX_MS ((int64_t)7 * 24 * 60 * 60 * 1000)

static int finish(struct call *call, const struct transfer_report *report, int r, struct error *err)
{
    if (r < 0 && report->file_count)
        return error_set(err, r, "%s; %lld files were copied before that", err->message,
                         (long long)report->file_count);
    transfer_report_describe(report, call->result);
    if (report->kept_count)
        json_set_string(call->result, "note",
                        "The files in kept differ from the user's, and were not replaced. To "
                        "replace them, set overwrite.");
    return r;
}

static int run_export(struct call *call, struct error *err)
{
    AUTO_BUF struct buf paths = BUF_LIMITED(DOWNLOAD_PATHS_MAX);
    AUTO_TRANSFER_REPORT struct transfer_report report = {.all_files = &paths};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_wake_for_call(call, &workspace, err)
                ?: handover_export(workspace, arg_string(call, "path") ?: HANDOVER_OUTPUT,
                                   call->request, &report, err);
    if (r == 0 && report.file_count)
        download_offer(principal_of(call->request), &paths, call->result);
    return finish(call, &report, r, err);
}

static const struct tool file_export_tool = {
    .name = "file_export",
    .group = "files",
    .description =
        "Give the user a workspace's file or folder: copies it to their output folder, overwriting "
        "nothing. Tell them the paths in files, and the download link.",
    .hints = TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID,
                     {"path", PARAM_STRING, .description = "Default: everything in /output."}),
    .run = run_export,
};

static int run_import(struct call *call, struct error *err)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_INPUT struct input input = {0};
    unsigned flags = (arg_bool(call, "extract") ? HANDOVER_EXTRACT : 0) |
                     (arg_bool(call, "overwrite") ? HANDOVER_OVERWRITE : 0);
    const char *source = arg_string(call, "source");
    const cJSON *file = json_get(call->args, "file");
    AUTO_CLOSE int fetched = -1;

    if (source && file)
        return error_set(err, EINVAL, "pass source or file, and not both");
    if (!source && !file)
        return error_set(err, EINVAL, "source is required, unless file is an attached file");
    int r = source ? handover_find_input(principal_of(call->request), source, &input, err) : 0;
    r = r ?: workspace_wake_for_call(call, &workspace, err);
    if (r == 0 && file) {
        fetched = attachment_fetch(file, workspace, &input, err);
        r = MIN(fetched, 0);
    }
    if (r == 0)
        r = handover_import(workspace, &input, arg_string(call, "path") ?: "./", flags,
                            call->request, &report, err);
    return finish(call, &report, r, err);
}

static const struct tool file_import_tool = {
    .name = "file_import",
    .group = "files",
    .description = "Copy a file or folder from the user's input folder, or an attached file, into "
                   "the workspace. For execute_code's sandbox, pass workspace_id \"scratch\".",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID,
        {"source", PARAM_STRING,
         .description = "Under the input folder; . for all. A miss lists what is there."},
        {"file", PARAM_FILE, .description = "In ChatGPT, in place of source."},
        {"path", PARAM_STRING, .description = "Where to, as for cp. Default /workspace."},
        {"extract", PARAM_BOOL, .description = "Unpack a zip, 7z or tar archive into path."},
        {"overwrite", PARAM_BOOL, .description = "Replace files that differ. Default: keep them."}),
    .run = run_import,
};

/* clang-format off */
static const struct setting transfer_table[] = {
    {"BERTH_LINK_LIFETIME", SETTING_PERIOD, &download_lifetime_ms, "1h",
     "how long the link of an export works", .min = 1, .max = LINK_LIFETIME_MAX_MS,
     .flags = SETTING_LIVE},
    {"BERTH_ATTACHMENT_HOSTS", SETTING_LIST, &attachment_hosts, "*.oaiusercontent.com",
     .help = "where an attached file may come from, for a workspace whose network is not bridge",
     .flags = SETTING_LIVE},
    {0},
};
/* clang-format on */

const struct feature transfer_feature = {
    .name = "transfer",
    .tools = TOOLS(&file_export_tool, &file_import_tool),
    .verbs = CLI_VERBS(&cp_verb),
    .settings = transfer_table,
    .routes = ROUTES({DOWNLOAD_PATH, "GET, HEAD", download_serve, .reach = ROUTE_PUBLIC}),
    .migrations =
        MIGRATIONS("CREATE TABLE downloads ("
                   "  hash TEXT PRIMARY KEY, grant_id TEXT REFERENCES grants ON DELETE CASCADE,"
                   "  expires_at INTEGER NOT NULL, stamp TEXT NOT NULL, paths TEXT NOT NULL)"),
};
