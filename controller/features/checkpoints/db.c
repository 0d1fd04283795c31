#include "controller/features/checkpoints/db.h"

#include <assert.h>

#define SCHEMA_VERSION 1
#define PAGE_BYTES 8192
#define AS_TEXT(number) AS_TEXT_(number)
#define AS_TEXT_(number) #number

/* What all databases of this process may keep in memory before they recycle it. */
#define CACHES_MAX (64 * MIB)

/* docs/internals/checkpoints.md explains the tables. */
static const char schema[] =
    "BEGIN;"
    "CREATE TABLE checkpoints (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, step INTEGER,"
    "  cause TEXT, call TEXT, changed TEXT, merged INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX checkpoints_by_cause ON checkpoints (cause);"
    "CREATE INDEX checkpoints_by_step ON checkpoints (step);"
    "CREATE TABLE names (name TEXT PRIMARY KEY, checkpoint INTEGER NOT NULL);"
    "CREATE TABLE versions (id INTEGER PRIMARY KEY, path BLOB NOT NULL, born INTEGER NOT NULL,"
    "  died INTEGER, mode INTEGER, uid INTEGER, gid INTEGER, size INTEGER, mtime INTEGER,"
    "  ctime INTEGER, inode INTEGER, links INTEGER, unsaved INTEGER, flags INTEGER, content BLOB);"
    "CREATE UNIQUE INDEX current ON versions (path) WHERE died IS NULL;"
    "CREATE INDEX by_birth ON versions (born);"
    "CREATE INDEX by_death ON versions (died) WHERE died IS NOT NULL;"
    "CREATE INDEX by_inode ON versions (inode) WHERE inode <> 0;"
    "CREATE INDEX lacking ON versions (born) WHERE unsaved > 1;"
    "CREATE TABLE pieces (id INTEGER PRIMARY KEY, key INTEGER, hash BLOB, size INTEGER, data BLOB);"
    "CREATE INDEX pieces_by_key ON pieces (key);"
    "CREATE TABLE undos (id INTEGER PRIMARY KEY, request_key TEXT UNIQUE, arguments TEXT,"
    "  state INTEGER NOT NULL, attempts INTEGER NOT NULL, first INTEGER, last INTEGER,"
    "  step INTEGER, paths BLOB, before INTEGER, result TEXT);"
    "PRAGMA user_version = " AS_TEXT(SCHEMA_VERSION) ";"
                                                     "COMMIT";

/* Nothing else opens it, so its log needs no index file. The first two apply only to a new one. */
static const char layout[] = "PRAGMA locking_mode = EXCLUSIVE;"
                             "PRAGMA page_size = " AS_TEXT(PAGE_BYTES);
static const char manner[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                             "PRAGMA secure_delete = OFF; PRAGMA cache_size = -32768;"
                             "PRAGMA journal_size_limit = 8388608";

static void fail(struct db *db)
{
    int code = sqlite3_errcode(db->sqlite);
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;

    if (!db->failed)
        db->failed =
            error_set(&db->failure, code == SQLITE_FULL ? ENOSPC : EIO, "%s: %s; %s", db->path,
                      sqlite3_errmsg(db->sqlite),
                      damaged ? "move that file away, and checkpoints begin anew"
                              : "make sure that its folder is writable and has free space");
}

int db_check(const struct db *db, struct error *err)
{
    if (db->failed)
        *err = db->failure;
    return db->failed;
}

static void run_script(struct db *db, const char *script)
{
    if (!db->failed && sqlite3_exec(db->sqlite, script, NULL, NULL, NULL) != SQLITE_OK)
        fail(db);
}

int db_open(const char *path, struct db **db, struct error *err)
{
    AUTO(db_close) struct db *opened = NEW(struct db);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;

    sqlite3_soft_heap_limit64(CACHES_MAX);
    opened->path = xstrdup(path);
    if (sqlite3_open_v2(path, &opened->sqlite, flags, NULL) != SQLITE_OK)
        fail(opened);
    run_script(opened, layout);

    int64_t version = DB_RUN(opened, "PRAGMA user_version");
    if (version > SCHEMA_VERSION)
        return error_set(err, ENOTSUP,
                         "%s has schema version %lld, and this Berth knows up to %d; upgrade Berth",
                         path, (long long)version, SCHEMA_VERSION);
    if (!version)
        run_script(opened, "PRAGMA auto_vacuum = INCREMENTAL");
    run_script(opened, manner);
    if (!version)
        run_script(opened, schema);

    int r = db_check(opened, err);
    if (r == 0)
        *db = TAKE_PTR(opened);
    return r;
}

void db_close(struct db *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < DB_STATEMENTS_MAX; i++)
        sqlite3_finalize(db->statements[i].rows);
    sqlite3_close(db->sqlite);
    ZSTD_freeCCtx(db->compressor);
    ZSTD_freeDCtx(db->decompressor);
    free(db->path);
    free(db);
}

static sqlite3_stmt *compile(struct db *db, const char *sql)
{
    size_t i = 0;

    for (; db->statements[i].sql && db->statements[i].sql != sql; i++)
        assert(i + 1 < DB_STATEMENTS_MAX);
    if (!db->statements[i].sql &&
        sqlite3_prepare_v2(db->sqlite, sql, -1, &db->statements[i].rows, NULL) == SQLITE_OK)
        db->statements[i].sql = sql;
    return db->statements[i].rows;
}

static int bind(sqlite3_stmt *rows, int index, const struct db_value *value)
{
    struct slice bytes = value->bytes;

    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(rows, index, value->number);
    if (value->type == SQLITE_BLOB)
        return sqlite3_bind_blob64(rows, index, bytes.data, bytes.len, SQLITE_TRANSIENT);
    return sqlite3_bind_text64(rows, index, bytes.data, bytes.len, SQLITE_TRANSIENT, SQLITE_UTF8);
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *rows = db->failed ? NULL : compile(db, sql);
    bool bound = rows;

    sqlite3_reset(rows);
    for (int i = 0; bound && values[i].type; i++)
        bound = bind(rows, i + 1, &values[i]) == SQLITE_OK;
    if (!bound)
        fail(db);
    return rows;
}

bool db_next(struct db *db, sqlite3_stmt *rows)
{
    int code = db->failed ? SQLITE_DONE : sqlite3_step(rows);

    if (code != SQLITE_ROW && code != SQLITE_DONE)
        fail(db);
    return code == SQLITE_ROW;
}

int64_t db_run(struct db *db, const char *sql, const struct db_value *values)
{
    AUTO_ROWS sqlite3_stmt *rows = db_query(db, sql, values);

    if (!db_next(db, rows))
        return 0;
    int64_t number = sqlite3_column_int64(rows, 0);
    while (db_next(db, rows))
        continue;
    return number;
}

struct slice db_bytes(sqlite3_stmt *rows, int column)
{
    const void *data = sqlite3_column_blob(rows, column);

    return SLICE(data, (size_t)sqlite3_column_bytes(rows, column));
}

const char *db_text(sqlite3_stmt *rows, int column)
{
    return (const char *)sqlite3_column_text(rows, column);
}

cJSON *db_json(sqlite3_stmt *rows, int column)
{
    cJSON *tree = NULL;

    if (db_text(rows, column))
        json_parse(slice_of(db_text(rows, column)), &tree, IGNORE_ERROR);
    return tree;
}

int64_t db_file_bytes(struct db *db)
{
    return DB_RUN(db, "PRAGMA page_count") * PAGE_BYTES;
}

int64_t db_used_bytes(struct db *db)
{
    return db_file_bytes(db) - DB_RUN(db, "PRAGMA freelist_count") * PAGE_BYTES;
}

int64_t db_latest(struct db *db)
{
    return DB_RUN(db, "SELECT max(id) FROM checkpoints");
}
