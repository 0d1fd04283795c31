#include "controller/base/store.h"

#include "lib/io/fiber.h"

#include <sqlite3.h>

#define BUSY_TIMEOUT_MS 5000

struct store {
    sqlite3 *db;
    char *path;
    struct fiber_lock lock;
};

struct query {
    struct store *store;
    const char *sql;
    const cJSON *params;
    cJSON *rows;
    struct error *err;
};

DEFINE_AUTO(sqlite3_stmt *, sqlite3_finalize)

static int fail(struct store *store, struct error *err)
{
    int code = sqlite3_errcode(store->db);
    bool storage = code == SQLITE_FULL || code == SQLITE_READONLY || code == SQLITE_IOERR ||
                   code == SQLITE_CANTOPEN;
    bool full = code == SQLITE_FULL ||
                sqlite3_extended_errcode(store->db) == SQLITE_IOERR_SHMSIZE ||
                (storage && sqlite3_system_errno(store->db) == EDQUOT);

    return error_set(err,
                     full                        ? ENOSPC
                     : code == SQLITE_CONSTRAINT ? EEXIST
                                                 : EIO,
                     "%s: %s%s", store->path, sqlite3_errmsg(store->db),
                     storage ? "; make sure that its folder is writable and has free space" : "");
}

static int bind(sqlite3_stmt *statement, int index, const cJSON *value)
{
    AUTO_BUF struct buf text = {0};

    if (!value || cJSON_IsNull(value))
        return sqlite3_bind_null(statement, index);
    if (cJSON_IsBool(value))
        return sqlite3_bind_int(statement, index, cJSON_IsTrue(value));
    if (json_is_int(value))
        return sqlite3_bind_int64(statement, index, (int64_t)value->valuedouble);
    if (cJSON_IsNumber(value))
        return sqlite3_bind_double(statement, index, value->valuedouble);
    if (json_as_bytes(&text, value) == -EINVAL)
        json_print(&text, value);
    return sqlite3_bind_text64(statement, index, buf_slice(&text).data, text.len, SQLITE_TRANSIENT,
                               SQLITE_UTF8);
}

static void read_row(sqlite3_stmt *statement, cJSON *row)
{
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *name = sqlite3_column_name(statement, i);
        int type = sqlite3_column_type(statement, i);

        if (type == SQLITE_NULL) {
            cJSON_AddNullToObject(row, name);
        } else if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
            cJSON_AddNumberToObject(row, name, sqlite3_column_double(statement, i));
        } else {
            const unsigned char *text = sqlite3_column_text(statement, i);
            json_set_text(row, name, SLICE(text, (size_t)sqlite3_column_bytes(statement, i)));
        }
    }
}

static int run_statements(struct query *query, const char *sql)
{
    while (*sql) {
        AUTO(sqlite3_finalize) sqlite3_stmt *statement = NULL;

        int code = sqlite3_prepare_v2(query->store->db, sql, -1, &statement, &sql);
        for (int i = 1; code == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++)
            code = bind(statement, i,
                        json_get(query->params, sqlite3_bind_parameter_name(statement, i) + 1));
        while (statement && (code == SQLITE_OK || code == SQLITE_ROW))
            if ((code = sqlite3_step(statement)) == SQLITE_ROW)
                read_row(statement, json_append_object(query->rows));
        if (code != SQLITE_OK && code != SQLITE_DONE)
            return fail(query->store, query->err);
    }
    return 0;
}

static int run_transaction(void *argument, UNUSED struct error *err)
{
    struct query *query = argument;

    int r = run_statements(query, "BEGIN")
                ?: run_statements(query, query->sql) ?: run_statements(query, "COMMIT");
    if (r < 0)
        sqlite3_exec(query->store->db, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_db_release_memory(query->store->db); /* the kernel caches the same pages */
    return r;
}

int store_query(struct store *store, const char *sql, const cJSON *params, cJSON **rows,
                struct error *err)
{
    AUTO_JSON cJSON *found = cJSON_CreateArray();
    struct query query = {store, sql, params, found, err};
    SCOPED_SHIELD();

    fiber_lock(&store->lock);
    int r = fiber_offload(run_transaction, &query, err);
    fiber_unlock(&store->lock);
    if (r == 0 && rows)
        *rows = TAKE_PTR(found);
    return r;
}

int store_plan_migration(const char *path, const char *const *migrations, int64_t version,
                         struct buf *script, struct error *err)
{
    int latest = 0;

    for (; migrations[latest]; latest++)
        if (latest >= version)
            buf_printf(script, "%s;\n", migrations[latest]);
    if (version > latest)
        return error_set(err, ENOTSUP,
                         "%s has schema version %lld, and this Berth knows up to %d; upgrade Berth",
                         path, (long long)version, latest);
    return latest;
}

static int migrate(struct store *store, const char *const *migrations, struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    AUTO_BUF struct buf script = {0};

    int r = store_query(store, "PRAGMA user_version", NULL, &rows, err);
    if (r < 0)
        return r;
    int latest = store_plan_migration(store->path, migrations,
                                      json_get_int(cJSON_GetArrayItem(rows, 0), "user_version", 0),
                                      &script, err);
    if (latest < 0)
        return latest;

    if (sqlite3_exec(
            store->db,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON", NULL,
            NULL, NULL) != SQLITE_OK)
        return fail(store, err);
    if (!script.len)
        return 0;
    buf_printf(&script, "PRAGMA user_version = %d", latest);
    return store_query(store, buf_string(&script), NULL, NULL, err);
}

static int open_as(const char *locking, const char *path, const char *const *migrations,
                   struct store **store, struct error *err)
{
    AUTO(store_close) struct store *opened = NEW(struct store);

    opened->path = xstrdup(path);
    if (sqlite3_open(path, &opened->db) != SQLITE_OK ||
        sqlite3_exec(opened->db, locking, NULL, NULL, NULL) != SQLITE_OK)
        return fail(opened, err);
    sqlite3_busy_timeout(opened->db, BUSY_TIMEOUT_MS);

    int r = migrate(opened, migrations, err);
    if (r == 0)
        *store = TAKE_PTR(opened);
    return r;
}

/* Sharing a database takes an index file beside it. On a full disk the index stays in memory, and
 * other programs are locked out. */
int store_open(const char *path, const char *const *migrations, struct store **store,
               struct error *err)
{
    int r = open_as("PRAGMA locking_mode = NORMAL", path, migrations, store, err);

    return r == -ENOSPC ? open_as("PRAGMA locking_mode = EXCLUSIVE", path, migrations, store, err)
                        : r;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    sqlite3_close(store->db);
    free(store->path);
    free(store);
}
