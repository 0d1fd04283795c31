#include "controller/features/checkpoints/undo.h"

#include "controller/audit/audit.h"
#include "controller/features/checkpoints/changes.h"
#include "controller/features/checkpoints/plan.h"
#include "controller/features/checkpoints/save.h"
#include "controller/features/checkpoints/saver.h"
#include "lib/base/digest.h"

#define REQUEST_KEY_MAX 256
#define ATTEMPTS_MAX 10
#define FAILURE_TEXT_MAX 2048

struct undo {
    struct history *history;
    char *key; /* with the grant of a client that has one */
    const char *checkpoint;
    struct buf arguments; /* those that a retry must repeat */
    bool force;

    struct undo_record record;
    struct plan plan;
    struct frame_link link;
    bool has_more;
};

static void undo_release(struct undo *undo)
{
    free(undo->key);
    buf_free(&undo->arguments);
    undo_record_release(&undo->record);
    plan_release(&undo->plan);
    stream_close(undo->link.stream);
    frame_link_release(&undo->link);
}

static int make_plan(struct db *db, void *argument, UNUSED struct error *err)
{
    struct undo *undo = argument;

    plan_make(&undo->plan, db, &undo->record);
    return 0;
}

static int next_batch(struct db *db, void *argument, UNUSED struct error *err)
{
    struct undo *undo = argument;

    if (!undo->record.id)
        undo_log_begin(db, &undo->record, undo->key, buf_string(&undo->arguments));
    undo->has_more = plan_next_batch(&undo->plan, &undo->link.out);
    return 0;
}

static int end_record(struct db *db, void *argument, UNUSED struct error *err)
{
    struct undo *undo = argument;

    undo_log_end(db, &undo->record);
    return 0;
}

static cJSON *bounded_text(const cJSON *object, const char *key)
{
    return json_text(slice_head(slice_of(json_get_string(object, key) ?: ""), FAILURE_TEXT_MAX));
}

static cJSON *unless_empty(cJSON **list)
{
    return (*list)->child ? TAKE_PTR(*list) : NULL;
}

/* Only counts and texts are taken from what the agent says. */
static void complete_result(struct undo *undo, const cJSON *outcome)
{
    struct plan *plan = &undo->plan;
    int64_t failed = plan->failed + MIN(MAX(json_get_int(outcome, "failed", 0), 0), INT32_MAX);
    const cJSON *failure;

    cJSON_ArrayForEach(failure, json_get(outcome, "failures"))
        plan_add_failure(plan, JSON_OF({"path", bounded_text(failure, "path")},
                                       {"why", bounded_text(failure, "why")}));
    JSON_SET(undo->record.result, {"restored", json_int(json_get_int(outcome, "restored", 0))},
             {"removed", json_int(json_get_int(outcome, "removed", 0))},
             {"paths", unless_empty(&plan->paths)},
             {"alsoChangedSince", unless_empty(&plan->overwritten)},
             {"notUndone", unless_empty(&plan->failures)},
             {"notUndoneCount", failed ? json_int(failed) : NULL},
             {"before", json_int(undo->record.before)});
}

static int read_outcome(struct undo *undo, struct error *err)
{
    AUTO_JSON cJSON *outcome = NULL;
    struct slice frames;
    struct frame frame;

    int r = save_read_batch(&undo->link, &frames, err);
    if (r < 0)
        return r;
    if (!frame_next(&frames, &frame) || frame.type != FRAME_OUTCOME ||
        json_parse(frame.payload, &outcome, err) < 0)
        return error_set(err, EPROTO, "the workspace's agent is misbehaving: it gave no outcome");
    complete_result(undo, outcome);
    return 0;
}

/* The agent may refuse at the opening. Only after that is the undo recorded, with its first batch.
 */
static int carry_out(struct undo *undo, struct error *err)
{
    struct history *history = undo->history;
    AUTO_JSON cJSON *params = JSON_OF({"force", json_bool(undo->force)});

    int r = history_use(history, make_plan, undo, err)
                ?: link_open_stream(history->workspace, CHECKPOINT_RESTORE_METHOD, params,
                                    &undo->link.stream, NULL, err);
    if (r < 0)
        return r;
    history->may_have_undo = true;
    do
        r = history_use(history, next_batch, undo, err) ?: save_flush(&undo->link, err);
    while (r == 0 && undo->has_more);
    r = r ?: read_outcome(undo, err) ?: history_use(history, end_record, undo, err);
    history->may_have_undo = r < 0;
    if (r < 0 && undo->record.id)
        return error_wrap(err, r,
                          "the undo was interrupted, and is finished before the next call that "
                          "writes; call again with the same request_key to learn how it went");
    return r;
}

static int load_interrupted(struct db *db, void *argument, UNUSED struct error *err)
{
    struct undo *undo = argument;

    undo_log_resume(db, &undo->record);
    if (undo->record.attempts <= ATTEMPTS_MAX)
        return 0;
    JSON_SET(undo->record.result, {"before", json_int(undo->record.before)},
             {"note", json_format("The undo was interrupted %d times and is only partly done.",
                                  ATTEMPTS_MAX)});
    undo_log_end(db, &undo->record);
    undo->record.id = 0;
    return 0;
}

int undo_finish_interrupted(struct history *history, struct error *err)
{
    CLEANUP(undo_release) struct undo undo = {history, .force = true};

    if (!history->may_have_undo || !history->workspace->link.up ||
        !history_exists(history->workspace))
        return 0;
    int r = history_use(history, load_interrupted, &undo, err);
    if (r == 0 && !undo.record.id)
        history->may_have_undo = false;
    if (r < 0 || !undo.record.id)
        return r;
    json_set_string(undo.record.result, "note",
                    "The undo was interrupted and then finished. The counts are of the last part.");
    return save_checkpoint(history, &(struct save_options){.undo_follows = true}, err)
               ?: carry_out(&undo, err);
}

static int find_earlier_result(struct db *db, void *argument, struct error *err)
{
    struct undo *undo = argument;

    return undo_log_find(db, undo->key, buf_string(&undo->arguments), &undo->record.result, err);
}

static int choose(struct db *db, void *argument, struct error *err)
{
    struct undo *undo = argument;
    struct selection *selection = &undo->record.selection;

    undo->record.before = selection->last = db_latest(db);
    int r = undo->checkpoint ? selection_find(db, undo->checkpoint, &selection->first, err)
                             : selection_of_last_call(db, selection, err);
    if (r < 0)
        return r;
    undo->record.result = JSON_OF(
        {"undid", undo->checkpoint ? NULL : changes_describe_call(db, selection->first + 1)},
        {"backTo", json_int(selection->first)});
    return 0;
}

static int undo_in_turn(struct undo *undo, struct call *call, struct error *err)
{
    struct history *history = undo->history;
    AUTO_TURN turn = NULL;

    int r = history_take_turn(history, &turn, err) ?: undo_finish_interrupted(history, err);
    if (r == 0 && undo->key && history_exists(history->workspace))
        r = history_use(history, find_earlier_result, undo, err);
    if (r < 0 || undo->record.result)
        return r;

    r = save_checkpoint(history, &(struct save_options){.undo_follows = true}, err);
    if (r < 0)
        return error_wrap(err, r,
                          "nothing was undone, since the present files cannot be saved first");
    r = history_use(history, choose, undo, err) ?: carry_out(undo, err);
    if (undo->record.id) {
        AUTO_FREE char *cause = undo_log_cause(undo->record.id);
        audit_note(call->request, "changeId", json_string(cause));
    }
    return r;
}

static int read_arguments(struct undo *undo, const struct call *call, struct error *err)
{
    AUTO_JSON cJSON *chosen =
        JSON_OF({"checkpoint", json_string(arg_string(call, "checkpoint"))},
                {"paths", cJSON_Duplicate(json_get(call->args, "paths"), true)});
    AUTO_BUF struct buf text = {0};
    char digest[SHA256_HEX_SIZE];

    const char *key = arg_string(call, "request_key"), *grant = principal_of(call->request)->grant;
    undo->key = key && *grant ? xasprintf("%s@%s", key, grant) : xstrdup(key);
    undo->checkpoint = arg_string(call, "checkpoint");
    undo->force = arg_bool(call, "force");
    json_print(&text, chosen);
    digest_sha256_hex(buf_slice(&text), digest);
    buf_puts(&undo->arguments, digest);
    if (key && strlen(key) > REQUEST_KEY_MAX)
        return error_set(err, EINVAL, "request_key is longer than %d bytes", REQUEST_KEY_MAX);
    return selection_set_paths(&undo->record.selection, json_get(call->args, "paths"), err);
}

static int run_undo(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    CLEANUP(undo_release) struct undo undo = {0};

    int r = read_arguments(&undo, call, err)
                ?: workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    r = r ?: changes_wake(workspace, call, err);
    if (r < 0)
        return r;

    undo.history = history_of(workspace);
    r = undo_in_turn(&undo, call, err);
    saver_ask(undo.history);
    if (r == 0)
        call_set_result(call, TAKE_PTR(undo.record.result));
    return r;
}

const struct tool workspace_undo_tool = {
    .name = "workspace_undo",
    .group = "undo",
    .description = "Take back what the last call that changed /workspace did there, even rm -rf or "
                   "git reset. Undoing again redoes it; to go further back, give checkpoint.",
    .hints = TOOL_DESTRUCTIVE,
    .params = PARAMS(
        PARAM_WORKSPACE_ID,
        {"checkpoint", PARAM_STRING, .description = "Put all back as it was at this one."},
        {"paths", PARAM_STRINGS, .description = "Only these."},
        {"force", PARAM_BOOL, .description = "Although a job is writing."},
        {"request_key", PARAM_STRING, .description = "A retry with the same key undoes no more."}),
    .run = run_undo,
};
