#include "controller/base/database.h"

#include "controller/base/data_dir.h"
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
    "CREATE TABLE ports ("
    "  workspace_id TEXT NOT NULL, port INTEGER NOT NULL,"
    "  host TEXT NOT NULL, host_port INTEGER NOT NULL, PRIMARY KEY (workspace_id, port))",
    "ALTER TABLE workspaces ADD COLUMN cloning INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE workspaces ADD COLUMN runtime TEXT",
    "CREATE TABLE mcp_servers (name TEXT PRIMARY KEY, spec TEXT NOT NULL);"
    "CREATE TABLE mcp_attachments ("
    "  workspace_id TEXT NOT NULL, server TEXT NOT NULL, loaded INTEGER NOT NULL,"
    "  tools TEXT, config TEXT, PRIMARY KEY (workspace_id, server))",
    "ALTER TABLE workspaces ADD COLUMN unsettled INTEGER NOT NULL DEFAULT 0",
    NULL,
};

static struct store *store;
static char instance[32];

int database_open(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("berth.db");
    AUTO_JSON cJSON *rows = NULL;

    int r = store_open(path, migrations, &store, err)
                ?: database_query("SELECT instance FROM controller", NULL, &rows, err);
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

    while (r == -ENOSPC && skip_prefix(sql, "DELETE ") && data_dir_spend_reserve())
        r = store_query(store, sql, params, rows, err);
    return r;
}

const char *database_instance(void)
{
    return instance;
}
