#include "controller/base/database.h"

#include "controller/base/data_dir.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"

static const char *const migrations[] = {
    "CREATE TABLE controller (instance TEXT NOT NULL);"
    "INSERT INTO controller VALUES (lower(hex(randomblob(8))));"
    "CREATE TABLE workspaces ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL, state INTEGER NOT NULL,"
    "  backend TEXT NOT NULL, engine_id TEXT, generation INTEGER NOT NULL,"
    "  image TEXT, image_pinned INTEGER NOT NULL, profile TEXT NOT NULL, network TEXT NOT NULL,"
    "  memory INTEGER NOT NULL, millicpus INTEGER NOT NULL,"
    "  storage TEXT, folder TEXT, storage_driver TEXT, endpoint TEXT, endpoint_token TEXT,"
    "  repository_url TEXT, branch TEXT, static_mcp TEXT,"
    "  created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL)",
    "", /* this and the next empty one are features' own first migrations */
    "ALTER TABLE workspaces ADD COLUMN cloning INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE workspaces ADD COLUMN runtime TEXT",
    "",
    "ALTER TABLE workspaces ADD COLUMN unsettled INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE workspaces RENAME COLUMN cloning TO filling;"
    "ALTER TABLE workspaces RENAME COLUMN unsettled TO pending;"
    "CREATE TABLE features (name TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    "ALTER TABLE workspaces ADD COLUMN image_id TEXT;"
    "ALTER TABLE workspaces ADD COLUMN image_is_saved INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE workspaces ADD COLUMN system TEXT;"
    "ALTER TABLE workspaces ADD COLUMN trial_system TEXT;"
    "ALTER TABLE workspaces ADD COLUMN old_systems TEXT",
    "CREATE TABLE grants ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE, workspaces TEXT NOT NULL,"
    "  read_only INTEGER NOT NULL, signed_in_from TEXT, created_at INTEGER NOT NULL,"
    "  used_at INTEGER);"
    "CREATE TABLE grant_tokens ("
    "  hash TEXT PRIMARY KEY, grant_id TEXT NOT NULL REFERENCES grants ON DELETE CASCADE,"
    "  expires_at INTEGER, audience TEXT)",
    NULL,
};

static struct store *store;
static char instance[32];

/* One transaction, so that a kill leaves the feature's tables wholly old or wholly new. */
static int migrate(const struct feature *feature, const char *path, struct error *err)
{
    AUTO_JSON cJSON *key = JSON_OF({"name", json_string(feature->name)}), *rows = NULL;
    AUTO_BUF struct buf script = {0};

    int r = database_query("SELECT version FROM features WHERE name = :name", key, &rows, err);
    if (r < 0)
        return r;
    int latest =
        store_plan_migration(path, feature->migrations,
                             json_get_int(cJSON_GetArrayItem(rows, 0), "version", 0), &script, err);
    if (latest < 0 || !script.len)
        return MIN(latest, 0);
    buf_printf(&script, "INSERT OR REPLACE INTO features VALUES (:name, %d)", latest);
    return database_query(buf_string(&script), key, NULL, err);
}

int database_open(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("berth.db");
    AUTO_JSON cJSON *rows = NULL;

    int r = store_open(path, migrations, &store, err)
                ?: database_query("SELECT instance FROM controller", NULL, &rows, err);
    FOR_EACH_FEATURE(feature)
        if (r == 0 && feature->migrations)
            r = migrate(feature, path, err);
    if (r < 0)
        return r;
    data_dir_fill_reserve();
    slice_copy(slice_of(json_get_string(cJSON_GetArrayItem(rows, 0), "instance")), instance,
               sizeof(instance));
    return *instance ? 0 : error_set(err, EINVAL, "%s is damaged: it names no controller", path);
}

void database_close(void)
{
    store_close(TAKE_PTR(store));
}

int database_query(const char *sql, const cJSON *params, cJSON **rows, struct error *err)
{
    int r = store_query(store, sql, params, rows, err);

    while (r == -ENOSPC && skip_prefix(sql, "DELETE ") && data_dir_spend_reserve(true))
        r = store_query(store, sql, params, rows, err);
    return r;
}

int database_query_by_id(const char *sql, const char *id, struct error *err)
{
    AUTO_JSON cJSON *key = JSON_OF({"id", json_string(id)});

    return database_query(sql, key, NULL, err);
}

const char *database_instance(void)
{
    return instance;
}
