#include "controller/features/checkpoints/report.h"

#include "controller/audit/audit.h"
#include "controller/features/checkpoints/compare.h"
#include "controller/features/checkpoints/saver.h"

/* On top of a call's own wait, this still ends before a chat client gives up. */
#define AWAIT_FOUND_MS 8000
#define CAUSE_SIZE 64

#define FIRST_TEXT "{\"content\":[{\"type\":\"text\",\"text\":"

struct question {
    char cause[CAUSE_SIZE];
    bool is_of_cause; /* all that it has changed; or else all that anyone has, after `since` */
    int64_t since;
    cJSON *changed;
};

static int summarize(struct db *db, void *argument, UNUSED struct error *err)
{
    struct question *question = argument;
    struct selection selection = {question->since, db_latest(db), .step = 0};

    if (question->is_of_cause
            ? selection_of_cause(db, question->cause, &selection, IGNORE_ERROR) < 0
            : selection.first >= selection.last)
        return 0;

    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT changed FROM checkpoints WHERE id = ?", DB_INT(selection.last));
    AUTO_JSON cJSON *own = db_next(db, row) ? db_json(row, 0) : NULL;
    bool incomplete = json_get_bool(own, "incomplete", false);
    AUTO_JSON cJSON *changed = own && selection.first + 1 == selection.last
                                   ? TAKE_PTR(own)
                                   : compare_summarize(db, &selection);
    if (changed->child)
        question->changed = JSON_SET(TAKE_PTR(changed), {"checkpoint", json_int(selection.last)},
                                     {"incomplete", incomplete ? json_bool(true) : NULL});
    return 0;
}

static cJSON *incomplete(const char *why)
{
    return JSON_OF({"incomplete", json_bool(true)}, {"note", json_string(why)});
}

static cJSON *find_changed(struct history *history, struct slice mark, struct question *question,
                           uint64_t ticket)
{
    struct slice since = json_member(mark, "since");
    struct error err;
    SCOPED_TIMEOUT(AWAIT_FOUND_MS);

    question->is_of_cause = !since.len;
    if (since.len && slice_to_int(since, 1, INT64_MAX - 1, &question->since) < 0)
        return incomplete("Not counted, since earlier changes were not yet saved.");
    if (saver_await_found(history, ticket) < 0)
        return incomplete("Still being counted; workspace_changes will have it.");
    if (ticket && history->saved >= ticket && history->failure) {
        error_format(&err, 0, "No checkpoint was saved: %s", history->failure);
        return incomplete(err.message);
    }
    if (history_use(history, summarize, question, &err) < 0)
        return incomplete(err.message);
    history->told_checkpoint = json_get_int(question->changed, "checkpoint", 0);
    history->told_count = json_get_int(question->changed, "unsavedCount", 0);
    return question->changed;
}

/* What turned out to have no copy after its own call was answered, or between calls. */
static cJSON *take_lack(struct history *history)
{
    AUTO_JSON cJSON *lack = TAKE_PTR(history->lack);

    if (json_get_int(lack, "checkpoint", 0) == history->told_checkpoint &&
        json_get_int(lack, "unsavedCount", 0) == history->told_count)
        return NULL;
    return TAKE_PTR(lack);
}

/* Into the object that is a result's first text; or if it has none, as a block after the others. */
static void add_members(struct buf *result, const cJSON *members, bool into_own_block)
{
    struct slice whole = buf_slice(result), content = json_member(whole, "content");
    struct slice cursor = content, first = SLICE_NONE;
    AUTO_BUF struct buf text = {0}, addition = {0}, rest = {0};
    const char *at = content.data + content.len - 1;

    json_print(&text, members);
    json_next(&cursor, NULL, &first);
    struct slice quoted = json_member(first, "text");
    if (slice_starts_with(whole, FIRST_TEXT "\"{\\\"") && slice_ends_with(quoted, "}\"") &&
        !into_own_block) {
        at = quoted.data + quoted.len - strlen("}\"");
        buf_putc(&addition, ',');
        json_escape(&addition, slice_between(buf_slice(&text), 1, text.len - 1));
    } else {
        buf_printf(&addition, "%s{\"type\":\"text\",\"text\":", first.len ? "," : "");
        json_quote(&addition, buf_slice(&text));
        buf_putc(&addition, '}');
    }
    if (buf_room(result) < addition.len)
        return;
    buf_append(&rest, slice_skip(whole, (size_t)(at - whole.data)));
    buf_truncate(result, result->len - rest.len);
    buf_append(result, buf_slice(&addition));
    buf_append(result, buf_slice(&rest));
}

void report_changes(struct workspace *workspace, struct mcp_request *request, struct slice result)
{
    struct history *history = history_of(workspace);
    struct question question = {0};

    if (!history->is_followed)
        return;

    struct slice mark = json_member(result, CHECKPOINT_MARK_KEY);
    uint64_t ticket = slice_is(json_member(mark, "save"), "true") ? saver_ask(history) : 0;
    if (json_copy_string(json_member(mark, "cause"), question.cause, sizeof(question.cause)))
        audit_note(request, "changeId", json_string(question.cause));
    cJSON *changed = slice_is(json_member(mark, "tell"), "true")
                         ? find_changed(history, mark, &question, ticket)
                         : NULL;
    if (!changed && !history->lack)
        return;

    /* What a snippet prints is its own, even if it looks like an object. */
    bool is_code = json_string_is(json_member(request->params, "name"), "execute_code");
    AUTO_JSON cJSON *members = JSON_OF({"changed", changed}, {"notSaved", take_lack(history)});
    if (members->child)
        add_members(&request->result, members, is_code);
}
