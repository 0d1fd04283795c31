#include "controller/features/checkpoints/changes.h"

#include "controller/features/checkpoints/compare.h"
#include "controller/features/checkpoints/pieces.h"
#include "controller/features/checkpoints/saver.h"
#include "controller/features/checkpoints/text_diff.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/charset.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#define AWAIT_SAVE_MS 20000
#define AWAIT_FOLLOWING_MS 90000
#define CHECKPOINTS_DEFAULT 20
#define CHECKPOINTS_MAX 5000
#define FILES_DEFAULT 100
#define LIMIT_MAX 100000
#define LISTED_BYTES_MAX (8 * MIB)
#define UNSAVED_NAMED_MAX 20
#define DIFF_DEFAULT (24 * KIB)
#define DIFF_MAX (16 * MIB)
#define DIFF_FILE_MAX ((int64_t)MIB)
#define DIFF_READ_MAX ((int64_t)(64 * MIB))
#define CHECKPOINT_NAME_MAX 64

struct inquiry {
    struct call *call;
    struct selection selection;
    bool is_owner;

    struct db *db;
    cJSON *files;
    int64_t limit, count, read_bytes;
    size_t listed_bytes, diff_max;
    struct buf diff;
    bool diff_is_cut;
};

int changes_wake(struct workspace *workspace, struct call *call, struct error *err)
{
    struct history *history = history_of(workspace);

    int r = history_check_agent(workspace, err) ?: workspace_wake(workspace, call->request, err);
    r = r ?: history_check_agent(workspace, err);

    SCOPED_TIMEOUT(AWAIT_FOLLOWING_MS);
    while (r == 0 && !history->is_followed)
        if (history->cannot_follow || fiber_wait(&history->progressed) < 0)
            r = error_set(err, ENOTCONN, "the agent in %s takes no checkpoints; try workspace_stop",
                          workspace->record.name);
    return r;
}

cJSON *changes_describe_call(struct db *db, int64_t checkpoint)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT call FROM checkpoints WHERE id = ?", DB_INT(checkpoint));

    return db_next(db, row) ? db_json(row, 0) : NULL;
}

static void take_members(cJSON *object, cJSON *more)
{
    while (more && more->child) {
        cJSON *member = cJSON_DetachItemViaPointer(more, more->child);
        AUTO_FREE char *key = xstrdup(member->string);

        json_set(object, key, member);
    }
    cJSON_Delete(more);
}

static cJSON *describe_checkpoint(sqlite3_stmt *row, bool is_owner)
{
    char time[UNITS_TEXT_SIZE];
    int64_t id = sqlite3_column_int64(row, 0);
    cJSON *names = db_json(row, 6);
    cJSON *item =
        JSON_OF({"checkpoint", json_int(id)},
                {"at", json_string(units_format_time(sqlite3_column_int64(row, 1), time))});

    take_members(item, db_json(row, 2)
                           ?: JSON_OF({"command", json_string(id == 1 ? "(the first checkpoint)"
                                                                      : "(between calls)")}));
    return JSON_SET(
        item, {"changed", db_json(row, 3)}, {"names", names},
        {"includesEarlier", sqlite3_column_int64(row, 4) ? json_bool(true) : NULL},
        {"changeId", is_owner && db_text(row, 5) ? json_string(db_text(row, 5)) : NULL});
}

static int list_checkpoints(struct db *db, void *argument, UNUSED struct error *err)
{
    const struct inquiry *inquiry = argument;
    cJSON *result = inquiry->call->result;
    cJSON *list = cJSON_AddArrayToObject(result, "checkpoints");
    int64_t asked = arg_int(inquiry->call, "limit", CHECKPOINTS_DEFAULT), oldest = 0;

    /* Those that have a name are shown however old they are. */
    AUTO_ROWS sqlite3_stmt *rows = DB_QUERY(
        db,
        "WITH latest AS (SELECT id FROM checkpoints WHERE id < ?1 ORDER BY id DESC LIMIT ?2)"
        "SELECT id, at, call, changed, merged, cause, nullif((SELECT json_group_array(name)"
        "  FROM names WHERE checkpoint = id), '[]'), id IN latest FROM checkpoints"
        " WHERE id IN latest OR id IN (SELECT checkpoint FROM names WHERE checkpoint < ?1)"
        " ORDER BY id",
        DB_INT(arg_int(inquiry->call, "before", INT64_MAX)), DB_INT(MIN(asked, CHECKPOINTS_MAX)));
    while (db_next(db, rows)) {
        cJSON_AddItemToArray(list, describe_checkpoint(rows, inquiry->is_owner));
        oldest = oldest ?: sqlite3_column_int64(rows, 7) ? sqlite3_column_int64(rows, 0) : 0;
    }
    if (DB_RUN(db, "SELECT 1 FROM checkpoints WHERE id < ? LIMIT 1", DB_INT(oldest)))
        json_set_int(result, "olderThan", oldest);
    compare_add_unsaved(db, 0, UNSAVED_NAMED_MAX, result);
    if (json_get(result, "note"))
        json_set_int(result, "notYetRead",
                     DB_RUN(db, "SELECT count(*) FROM versions WHERE born >= ? AND unsaved = ?",
                            DB_INT(db_latest(db)), DB_INT(UNSAVED_YET)));
    json_set_int(result, "storeBytes", db_used_bytes(db));
    return 0;
}

/* Returns why it cannot be shown, or NULL. */
static const char *load_text(struct inquiry *inquiry, const struct version *version,
                             struct buf *text)
{
    const struct file_entry *entry = &version->entry;

    if (entry->unsaved)
        return version_explain_lack(entry->unsaved);
    if (entry->size > DIFF_FILE_MAX)
        return "too large to show";
    inquiry->read_bytes += entry->size;
    buf_append(text, entry->target);
    if (S_ISREG(entry->mode) && !content_load(inquiry->db, version->content, entry->size, text))
        return version_explain_lack(UNSAVED_DAMAGED);
    return NULL;
}

/* As file_read shows it: by its byte order mark, or with stray bytes as \xNN. False if binary. */
static bool make_readable(struct buf *text, cJSON *file)
{
    if (utf8_is_text(buf_slice(text)))
        return true;

    AUTO_BUF struct buf bytes = TAKE_VALUE(*text, (struct buf){0}), decoded = {0};
    bool is_decoded = charset_decode_marked(buf_slice(&bytes), &decoded, IGNORE_ERROR) == 0;
    struct slice rest = buf_slice(is_decoded ? &decoded : &bytes);
    if (rest.len && memchr(rest.data, '\0', rest.len))
        return false;
    utf8_append_escaped(text, rest, utf8_text_prefix);
    json_set_bool(file, "notUtf8", true);
    return true;
}

static void put_heading(struct buf *out, const char *start, const char *folder,
                        const struct version *version)
{
    buf_printf(out, "%s %s", start,
               version->id && !S_ISDIR(version->entry.mode) ? folder : "/dev/null");
    size_t at = out->len;
    if (version->id && !S_ISDIR(version->entry.mode))
        checkpoint_path_spell(out, version->entry.path, false);
    utf8_mask_controls(out->data + at, out->len - at, "");
    buf_putc(out, '\n');
}

static void add_diff(struct inquiry *inquiry, const struct version *before,
                     const struct version *after, cJSON *file)
{
    AUTO_BUF struct buf old = {0}, new = {0};

    inquiry->diff_is_cut |=
        inquiry->diff.len > inquiry->diff_max || inquiry->read_bytes > DIFF_READ_MAX;
    if (inquiry->diff_is_cut)
        return;

    const char *why = load_text(inquiry, before, &old) ?: load_text(inquiry, after, &new);
    if (!why && !(make_readable(&old, file) && make_readable(&new, file)))
        why = "binary";
    if (why)
        json_set_string(file, "noDiff", why);
    if (why || slice_equal(buf_slice(&old), buf_slice(&new)))
        return;
    put_heading(&inquiry->diff, "---", "a/", before);
    put_heading(&inquiry->diff, "+++", "b/", after);
    text_diff(buf_slice(&old), buf_slice(&new), &inquiry->diff);
}

static const char *name_change(const struct version *before, const struct version *after)
{
    if (!before->id || !after->id)
        return after->id ? "added" : "deleted";
    return versions_are_equal_but_for_time(before, after) ? "touched" : "modified";
}

static void list_file(const struct version *before, const struct version *after, void *context)
{
    struct inquiry *inquiry = context;
    const struct file_entry *old = &before->entry, *entry = after->id ? &after->entry : old;
    bool has_new_mode = before->id && after->id && old->mode != entry->mode;

    inquiry->listed_bytes += entry->path.len;
    if (++inquiry->count > inquiry->limit || inquiry->listed_bytes > LISTED_BYTES_MAX)
        return;

    cJSON *file = JSON_SET(
        json_append_object(inquiry->files),
        {"path", checkpoint_path_json(entry->path, S_ISDIR(entry->mode))},
        {"change", json_string(name_change(before, after))},
        {"mode", has_new_mode
                     ? json_format("%llo -> %llo", (long long)old->mode, (long long)entry->mode)
                     : NULL},
        {"unsaved", entry->unsaved ? json_string(version_explain_lack(entry->unsaved)) : NULL});
    if (inquiry->diff_max)
        add_diff(inquiry, before, after, file);
}

static int choose(struct db *db, const struct call *call, struct selection *selection,
                  struct error *err)
{
    const char *since = arg_string(call, "since"), *until = arg_string(call, "until");

    if (arg_given(call, "change_id"))
        return selection_of_cause(db, arg_string(call, "change_id"), selection, err);
    if (!since && !until)
        return selection_of_last_call(db, selection, err);

    selection->last = db_latest(db);
    int r = until ? selection_find(db, until, &selection->last, err) : 0;
    selection->first =
        DB_RUN(db, "SELECT max(id) FROM checkpoints WHERE id < ?", DB_INT(selection->last));
    if (r == 0 && since)
        r = selection_find(db, since, &selection->first, err);
    if (r == 0 && selection->first > selection->last)
        return error_set(err, EINVAL, "since is later than until; swap them");
    return r;
}

static void set_diff(struct inquiry *inquiry)
{
    struct slice diff = buf_slice(&inquiry->diff);

    if (diff.len > inquiry->diff_max) {
        const char *end = memrchr(diff.data, '\n', inquiry->diff_max);

        diff.len = end ? (size_t)(end - diff.data) + 1 : 0;
        inquiry->diff_is_cut = true;
    }
    json_set_text(inquiry->call->result, "diff", diff);
}

static int list_files(struct db *db, void *argument, struct error *err)
{
    struct inquiry *inquiry = argument;
    struct call *call = inquiry->call;
    struct selection *selection = &inquiry->selection;

    int r = choose(db, call, selection, err);
    if (r < 0)
        return r;
    JSON_SET(call->result, {"since", json_int(selection->first)},
             {"until", json_int(selection->last)});
    inquiry->db = db;
    inquiry->files = cJSON_AddArrayToObject(call->result, "files");
    inquiry->limit = arg_int(call, "limit", FILES_DEFAULT);
    inquiry->diff_max =
        arg_bool(call, "diff") ? (size_t)arg_int(call, "max_bytes", DIFF_DEFAULT) : 0;
    compare_each(db, selection, false, list_file, inquiry);
    if (inquiry->diff_max)
        set_diff(inquiry);

    json_set_int(call->result, "count", inquiry->count);
    if (inquiry->diff_is_cut || inquiry->count > cJSON_GetArraySize(inquiry->files))
        json_set_bool(call->result, "truncated", true);
    return 0;
}

/* Brings the checkpoints up to date, or notes in the result that they are not. */
static void save_first(struct history *history, cJSON *result)
{
    SCOPED_TIMEOUT(AWAIT_SAVE_MS);

    if (saver_await_saved(history, saver_ask(history)) < 0)
        json_set_string(
            result, "note",
            "A checkpoint is still being saved. What it has yet to read is not covered.");
    else if (history->failure)
        json_set_format(result, "note", "The latest changes are not saved: %s", history->failure);
}

/* Only a comparison with the present is worth starting a workstation for. */
static bool needs_agent(const struct call *call, const struct workspace *workspace)
{
    if (arg_given(call, "change_id") || arg_given(call, "before"))
        return false;
    return !history_exists(workspace) ||
           (!arg_given(call, "until") && history_settings.enabled &&
            (workspace->record.state == WORKSPACE_RUNNING || arg_given(call, "since")));
}

static int run_changes(struct call *call, struct error *err)
{
    AUTO(workspace_let_go) struct workspace *workspace = NULL;
    struct inquiry inquiry = {call, .is_owner = principal_is_owner(call->request)};
    bool lists_files = arg_given(call, "since") || arg_given(call, "until") ||
                       arg_given(call, "change_id") || arg_given(call, "paths") ||
                       arg_bool(call, "diff");

    int r = selection_set_paths(&inquiry.selection, json_get(call->args, "paths"), err)
                ?: workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);

    /* Reading the store is no use of the workstation, and puts off no idle stop. */
    AUTO_WORKSPACE struct workspace *used =
        r == 0 && needs_agent(call, workspace) ? workspace_ref(workspace) : NULL;
    if (used && (r = changes_wake(used, call, err)) == 0)
        save_first(history_of(workspace), call->result);
    if (r == 0 && !history_exists(workspace))
        r = error_set(err, ENOENT, "there is no checkpoint yet. %s",
                      json_get_string(call->result, "note") ?: "");
    r = r
            ?: history_use(history_of(workspace), lists_files ? list_files : list_checkpoints,
                           &inquiry, err);
    selection_release(&inquiry.selection);
    buf_free(&inquiry.diff);
    return r;
}

const struct tool workspace_changes_tool = {
    .name = "workspace_changes",
    .group = "undo",
    .description =
        "List the checkpoints of /workspace: each call that changes it leaves one. With "
        "since or until, the files that changed; with only paths or diff, the last call's.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, {"since", PARAM_STRING, .description = "A checkpoint."},
        {"until", PARAM_STRING, .description = "Default: now. Alone: what that one changed."},
        {.name = "paths", .type = PARAM_STRINGS}, {.name = "diff", .type = PARAM_BOOL},
        {"limit", PARAM_INT, .min = 1, .max = LIMIT_MAX},
        {"before", PARAM_INT, .unlisted = true, .min = 1},
        {"change_id", PARAM_STRING, .unlisted = true},
        {"max_bytes", PARAM_INT, .unlisted = true, .min = 1, .max = DIFF_MAX}),
    .run = run_changes,
};

static int set_name(struct db *db, void *argument, struct error *err)
{
    struct call *call = argument;
    const char *name = arg_string(call, "name"), *at = arg_string(call, "at");
    int64_t named = DB_RUN(db, "SELECT checkpoint FROM names WHERE name = ?", DB_TEXT(name));
    int64_t checkpoint = db_latest(db);

    if (arg_bool(call, "remove")) {
        DB_RUN(db, "DELETE FROM names WHERE name = ?", DB_TEXT(name));
        json_set_int(call->result, "checkpoint", named);
        return named ? 0
                     : error_set(err, ENOENT,
                                 "no checkpoint is named %s; `berth changes` lists them", name);
    }
    int r = at ? selection_find(db, at, &checkpoint, err) : 0;
    if (r == 0 && named && named != checkpoint)
        return error_set(err, EEXIST,
                         "checkpoint %lld is named %s; choose another name, or --remove it first",
                         (long long)named, name);
    if (r == 0)
        DB_RUN(db, "INSERT OR REPLACE INTO names VALUES (?, ?)", DB_TEXT(name), DB_INT(checkpoint));
    json_set_int(call->result, "checkpoint", checkpoint);
    return r;
}

static int run_name(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_TURN turn = NULL;
    const char *name = arg_string(call, "name");

    if (strlen(name) > CHECKPOINT_NAME_MAX || name[strspn(name, LETTERS_AND_DIGITS "._-")] ||
        !name[strspn(name, "0123456789")])
        return error_set(err, EINVAL,
                         "a checkpoint's name has up to %d letters, digits, dots, dashes and "
                         "underscores, and is not a number",
                         CHECKPOINT_NAME_MAX);
    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r < 0)
        return r;

    struct history *history = history_of(workspace);
    if (!history_exists(workspace) || !(arg_given(call, "at") || arg_bool(call, "remove"))) {
        r = changes_wake(workspace, call, err);
        if (r == 0 && (r = saver_await_saved(history, saver_ask(history))) < 0)
            return error_sys(err, r, "a checkpoint is still being saved");
        if (r == 0 && history->failure)
            return error_set(err, EIO, "cannot save a checkpoint: %s", history->failure);
    }
    return r ?: history_take_turn(history, &turn, err) ?: history_use(history, set_name, call, err);
}

const struct tool admin_checkpoint_tool = {
    .name = "admin_checkpoint",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"name", PARAM_STRING, .required = true},
                     {.name = "at", .type = PARAM_STRING}, {.name = "remove", .type = PARAM_BOOL}),
    .run = run_name,
};
