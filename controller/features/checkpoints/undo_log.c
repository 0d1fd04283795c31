#include "controller/features/checkpoints/undo_log.h"

#define KEPT_MAX 256

void undo_record_release(struct undo_record *record)
{
    selection_release(&record->selection);
    cJSON_Delete(TAKE_PTR(record->result));
}

void undo_log_begin(struct db *db, struct undo_record *record, const char *key,
                    const char *arguments)
{
    const struct selection *selection = &record->selection;
    AUTO_BUF struct buf result = {0};

    json_print(&result, record->result);
    DB_RUN(db, "BEGIN");
    DB_RUN(db,
           "INSERT INTO undos (request_key, arguments, state, attempts, first, last, step, paths,"
           " before, result) VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?, ?)",
           DB_TEXT(key), DB_TEXT(arguments), DB_INT(UNDO_RUNNING), DB_INT(selection->first),
           DB_INT(selection->last), DB_INT(selection->step), DB_BLOB(buf_slice(&selection->paths)),
           DB_INT(record->before), DB_TEXT(buf_string(&result)));
    record->id = sqlite3_last_insert_rowid(db->sqlite);
    DB_RUN(db, "DELETE FROM undos WHERE id <= ?", DB_INT(record->id - KEPT_MAX));
    DB_RUN(db, "COMMIT");
}

void undo_log_end(struct db *db, const struct undo_record *record)
{
    AUTO_BUF struct buf result = {0};

    json_print(&result, record->result);
    DB_RUN(db, "UPDATE undos SET state = ?, result = ?, paths = NULL WHERE id = ?",
           DB_INT(UNDO_UNSAVED), DB_TEXT(buf_string(&result)), DB_INT(record->id));
}

static void load_running(struct db *db, struct undo_record *record)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT id, attempts + 1, first, last, step, before, paths, result FROM undos"
                 " WHERE id = (SELECT max(id) FROM undos) AND state = ?",
                 DB_INT(UNDO_RUNNING));
    int64_t *const numbers[] = {&record->id,
                                &record->attempts,
                                &record->selection.first,
                                &record->selection.last,
                                &record->selection.step,
                                &record->before};
    int column = 0;

    if (!db_next(db, row))
        return;
    for (; column < (int)ARRAY_SIZE(numbers); column++)
        *numbers[column] = sqlite3_column_int64(row, column);
    buf_append(&record->selection.paths, db_bytes(row, column));
    record->result = db_json(row, column + 1) ?: cJSON_CreateObject();
}

void undo_log_resume(struct db *db, struct undo_record *record)
{
    load_running(db, record);
    if (record->id)
        DB_RUN(db, "UPDATE undos SET attempts = ? WHERE id = ?", DB_INT(record->attempts),
               DB_INT(record->id));
}

int undo_log_find(struct db *db, const char *key, const char *arguments, cJSON **result,
                  struct error *err)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT arguments, result FROM undos WHERE request_key = ?", DB_TEXT(key));

    if (!db_next(db, row))
        return 0;
    if (!streq(db_text(row, 0), arguments))
        return error_set(err, EEXIST,
                         "request_key \"%s\" was used for a different undo; choose a new key", key);
    *result = db_json(row, 1) ?: cJSON_CreateObject();
    return 0;
}

char *undo_log_cause(int64_t id)
{
    return xasprintf("undo %lld", (long long)id);
}

void undo_log_take_blame(struct db *db, char **cause, cJSON **call)
{
    AUTO_ROWS sqlite3_stmt *row = DB_QUERY(
        db, "SELECT id, first FROM undos WHERE id = (SELECT max(id) FROM undos) AND state <> ?",
        DB_INT(UNDO_OVER));

    if (!db_next(db, row))
        return;
    int64_t id = sqlite3_column_int64(row, 0);
    free(*cause);
    *cause = undo_log_cause(id);
    cJSON_Delete(*call);
    *call = JSON_OF({"tool", json_string("workspace_undo")},
                    {"command", json_format("back to %lld", sqlite3_column_int64(row, 1))});
    DB_RUN(db, "UPDATE undos SET state = ? WHERE id = ? AND state = ?", DB_INT(UNDO_OVER),
           DB_INT(id), DB_INT(UNDO_UNSAVED));
}
