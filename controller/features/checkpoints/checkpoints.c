/* Checkpoints of /workspace, and undo. docs/internals/checkpoints.md shows how the files here fit.
 */
#include "controller/base/settings.h"
#include "controller/features/checkpoints/changes.h"
#include "controller/features/checkpoints/report.h"
#include "controller/features/checkpoints/saver.h"
#include "controller/features/checkpoints/undo.h"
#include "controller/features/checkpoints/verify.h"

static int start(UNUSED struct error *err)
{
    history_delete_strays();
    return 0;
}

/* The agent then holds back what writes until it is followed, so the first call cannot slip by. */
static int greet(struct workspace *workspace, UNUSED const struct record *record, cJSON *hello,
                 UNUSED struct error *err)
{
    history_of(workspace)->cannot_follow = false;
    if (history_is_wanted(workspace))
        json_set_bool(hello, CHECKPOINT_HELLO_KEY, true);
    return 0;
}

/* The first checkpoint waits for the files that other features bring. */
static int save_first_files(struct workspace *workspace, UNUSED const struct rpc_progress *progress,
                            UNUSED struct error *err)
{
    if (workspace->record.filling && history_of(workspace)->is_followed)
        saver_ask(history_of(workspace));
    return 0;
}

static void describe(const struct workspace *workspace, enum view view, cJSON *object)
{
    const struct history *history = workspace_part(workspace, &checkpoints_feature);
    struct error err;

    if (view != VIEW_STATUS || !history_is_wanted(workspace) || !workspace->link.up)
        return;
    if (history_check_agent(workspace, &err) < 0)
        json_set_string(object, "checkpointsProblem", err.message);
    else if (history->failure && !history->has_saver)
        json_set_string(object, "checkpointsProblem", history->failure);
}

/* clang-format off */
static const struct setting table[] = {
    {"BERTH_CHECKPOINTS", SETTING_BOOL, &history_settings.enabled, "true",
     .help = "whether each call that changes /workspace leaves a checkpoint, for undo"},
    {"BERTH_CHECKPOINT_BUDGET", SETTING_SIZE, &history_settings.budget, "10g",
     "what the checkpoints of one workspace may take on the disk", .min = 4 * MIB,
     .flags = SETTING_LIVE},
    {"BERTH_CHECKPOINT_KEEP", SETTING_RETENTION, &history_settings.keep_ms, "24h",
     "how far back every checkpoint is kept, even when the budget is spent; never keeps all",
     .flags = SETTING_LIVE},
    {"BERTH_CHECKPOINT_MAX_FILE", SETTING_SIZE, &history_settings.max_file_bytes, "1g",
     "a file with more data than this is not saved", .min = MIB, .max = 16 * GIB,
     .flags = SETTING_LIVE},
    {0},
};
/* clang-format on */

const struct feature checkpoints_feature = {
    .name = "checkpoints",
    .tools = TOOLS(&workspace_changes_tool, &workspace_undo_tool, &admin_checkpoint_tool),
    .verbs = CLI_VERBS(&changes_verb, &undo_verb, &checkpoint_verb),
    .settings = table,
    .part_size = sizeof(struct history),
    .free_part = history_free,
    .start = start,
    .check = verify_checkpoints,
    .hello = greet,
    .started = save_first_files,
    .pruned = history_delete,
    .watch = saver_follow,
    .describe = describe,
    .called = report_changes,
};
