/*
 * SQLite databases for fibers. Queries run off the event loop, one at a time, and a write is on
 * disk when its query returns.
 */
#pragma once

#include "lib/json/json.h"

struct store;

/*
 * `migrations` is a NULL-terminated list of SQL scripts, of which the first N make schema version
 * N. A released entry never changes. A database from a later version is refused, untouched.
 */
int store_open(const char *path, const char *const *migrations, struct store **store,
               struct error *err);
void store_close(struct store *store);
DEFINE_AUTO(struct store *, store_close)

/*
 * Runs the statements of `sql` as one transaction. Each :name is bound to that member of `params`
 * (arrays and objects as JSON text), or to NULL. *rows gets an array with an object for each row.
 * `params` and `rows` may be NULL. Cancellation does not interrupt it. A full disk is -ENOSPC.
 */
int store_query(struct store *store, const char *sql, const cJSON *params, cJSON **rows,
                struct error *err);

/* Appends the scripts that follow `version`, and returns the version that they make. */
int store_plan_migration(const char *path, const char *const *migrations, int64_t version,
                         struct buf *script, struct error *err);
