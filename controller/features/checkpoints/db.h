/*
 * One workspace's checkpoints on disk: a SQLite database, in <data>/checkpoints/. All of this
 * blocks, so it is for a thread (history_use), and for one at a time.
 *
 * The first failure sticks. After it every statement does nothing and finds no rows, so a run of
 * them needs one check, at its end and before anything is done with what was found.
 */
#pragma once

#include "lib/protocol/checkpoint.h"

#include <sqlite3.h>
#include <zstd.h>

#define DB_STATEMENTS_MAX 128 /* more than this folder has */

struct db {
    sqlite3 *sqlite;
    char *path;
    int failed; /* a negative errno */
    struct error failure;

    struct {
        const char *sql;
        sqlite3_stmt *rows;
    } statements[DB_STATEMENTS_MAX];
    ZSTD_CCtx *compressor; /* these two are for pieces.c */
    ZSTD_DCtx *decompressor;
};

/* Makes it if need be. One from a later version is refused, untouched. */
int db_open(const char *path, struct db **db, struct error *err);
void db_close(struct db *db); /* what is not committed is lost */
DEFINE_AUTO(struct db *, db_close)

int db_check(const struct db *db, struct error *err);

struct db_value {
    int type; /* of SQLite; a text or a blob with no data is NULL */
    int64_t number;
    struct slice bytes;
};
#define DB_INT(value)                                                                              \
    {                                                                                              \
        SQLITE_INTEGER, .number = (value)                                                          \
    }
#define DB_BLOB(value)                                                                             \
    {                                                                                              \
        SQLITE_BLOB, .bytes = (value)                                                              \
    }
#define DB_TEXT(value)                                                                             \
    {                                                                                              \
        SQLITE_TEXT, .bytes = slice_of(value)                                                      \
    }
#define DB_VALUES(...) ((const struct db_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

/* `sql` is one statement, in a constant string: it is compiled once, and kept by its address. */
sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_value *values);
bool db_next(struct db *db, sqlite3_stmt *rows);
DEFINE_AUTO(sqlite3_stmt *, sqlite3_reset)
#define AUTO_ROWS AUTO(sqlite3_reset)
#define DB_QUERY(db, sql, ...) db_query(db, sql, DB_VALUES(__VA_ARGS__))

/* Runs it to the end. Gives the first column of its first row as a number, or 0. */
int64_t db_run(struct db *db, const char *sql, const struct db_value *values);
#define DB_RUN(db, sql, ...) db_run(db, sql, DB_VALUES(__VA_ARGS__))

/* These last until the next row. NULL gives SLICE_NONE and NULL. */
struct slice db_bytes(sqlite3_stmt *rows, int column);
const char *db_text(sqlite3_stmt *rows, int column);

/* For the caller to free; NULL unless the column holds JSON. */
cJSON *db_json(sqlite3_stmt *rows, int column);

/* How much of the file is in use, and how large it is. */
int64_t db_used_bytes(struct db *db);
int64_t db_file_bytes(struct db *db);

/* The number of the latest checkpoint, or 0. */
int64_t db_latest(struct db *db);
