#include "controller/features/transfer/transfer.h"

#include "controller/copy/handover.h"
#include "controller/workspace/lifecycle.h"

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
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = workspace_wake_for_call(call, &workspace, err)
                ?: handover_export(workspace, arg_string(call, "path") ?: HANDOVER_OUTPUT,
                                   call->request, &report, err);
    return finish(call, &report, r, err);
}

static const struct tool file_export_tool = {
    .name = "file_export",
    .group = "files",
    .description =
        "Give the user a workspace's file or folder: copies it to their output folder, overwriting "
        "nothing. Tell them the paths in files.",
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

    int r =
        handover_find_input(principal_of(call->request), arg_string(call, "source"), &input, err)
            ?: workspace_wake_for_call(call, &workspace, err);
    if (r == 0)
        r = handover_import(workspace, &input, arg_string(call, "path") ?: "./", flags,
                            call->request, &report, err);
    return finish(call, &report, r, err);
}

static const struct tool file_import_tool = {
    .name = "file_import",
    .group = "files",
    .description = "Copy a file or folder from the user's input folder into the workspace. "
                   "For execute_code's sandbox, pass "
                   "workspace_id \"scratch\".",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID,
        {"source", PARAM_STRING, "Under the input folder; . for all. A miss lists what is there.",
         .required = true},
        {"path", PARAM_STRING, .description = "Where to, as for cp. Default /workspace."},
        {"extract", PARAM_BOOL, .description = "Unpack a zip, 7z or tar archive into path."},
        {"overwrite", PARAM_BOOL, .description = "Replace files that differ. Default: keep them."}),
    .run = run_import,
};

const struct feature transfer_feature = {
    .name = "transfer",
    .tools = TOOLS(&file_export_tool, &file_import_tool),
    .verbs = CLI_VERBS(&cp_verb),
};
