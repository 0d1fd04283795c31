#include "controller/base/record.h"

#include "controller/base/database.h"

/* A column has the name of its field. */
#define COLUMN(field)                                                                              \
    {                                                                                              \
#field, offsetof(struct record, field),                                                    \
            __builtin_types_compatible_p(__typeof__(((struct record *)0)->field), char *)          \
    }

static const struct column {
    const char *name;
    size_t offset;
    bool is_text;
} columns[] = {
    COLUMN(id),         COLUMN(name),           COLUMN(state),          COLUMN(backend),
    COLUMN(engine_id),  COLUMN(generation),     COLUMN(image),          COLUMN(profile),
    COLUMN(network),    COLUMN(memory),         COLUMN(millicpus),      COLUMN(storage),
    COLUMN(folder),     COLUMN(storage_driver), COLUMN(endpoint),       COLUMN(endpoint_token),
    COLUMN(branch),     COLUMN(static_mcp),     COLUMN(repository_url), COLUMN(created_at),
    COLUMN(updated_at), COLUMN(image_pinned),   COLUMN(cloning),        COLUMN(runtime),
    COLUMN(unsettled),
};

#define FOR_EACH_COLUMN(column)                                                                    \
    for (const struct column *(column) = columns; (column) < columns + ARRAY_SIZE(columns);        \
         (column)++)

static char **text_field(const struct record *record, const struct column *column)
{
    return (void *)((char *)record + column->offset);
}

static int64_t *number_field(const struct record *record, const struct column *column)
{
    return (void *)((char *)record + column->offset);
}

const char *const workspace_state_names[] = {"stopped", "running", "destroyed"};

void record_free(struct record *record)
{
    FOR_EACH_COLUMN(column)
        if (column->is_text)
            record_set(text_field(record, column), NULL);
}

struct record record_copy(const struct record *record)
{
    struct record copy = *record;

    FOR_EACH_COLUMN(column)
        if (column->is_text)
            *text_field(&copy, column) = xstrdup(*text_field(record, column));
    return copy;
}

void record_set(char **field, const char *text)
{
    if (streq(*field, text))
        return;
    char *copy = xstrdup(text);

    free(*field);
    *field = copy;
}

void record_assign(struct record *to, const struct record *from)
{
    FOR_EACH_COLUMN(column) {
        if (column->is_text)
            record_set(text_field(to, column), *text_field(from, column));
        else
            *number_field(to, column) = *number_field(from, column);
    }
}

enum workspace_state record_state(const struct record *record)
{
    return (uint64_t)record->state < WORKSPACE_STATES ? (enum workspace_state)record->state
                                                      : WORKSPACE_DESTROYED;
}

bool record_is_sandbox(const struct record *record)
{
    return streq(record->storage, "none");
}

bool record_is_hardened(const struct record *record)
{
    return streq(record->profile, "hardened");
}

/* Sysbox gives a container all that Docker needs inside, and is weakened by the flag. */
bool record_is_privileged(const struct record *record)
{
    return !record_is_hardened(record) && !(record->runtime && strstr(record->runtime, "sysbox"));
}

int record_save(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *row = cJSON_CreateObject();
    AUTO_BUF struct buf names = {0}, values = {0};

    if (record_is_sandbox(record))
        return 0;
    FOR_EACH_COLUMN(column) {
        buf_printf(&names, "%s%s", names.len ? ", " : "", column->name);
        buf_printf(&values, "%s:%s", values.len ? ", " : "", column->name);
        if (column->is_text)
            json_set_string(row, column->name, *text_field(record, column));
        else
            json_set_int(row, column->name, *number_field(record, column));
    }

    /* Not INSERT OR REPLACE, which would delete the rows that refer to this one. */
    AUTO_FREE char *sql = xasprintf(
        "INSERT INTO workspaces (%s) VALUES (%s) ON CONFLICT (id) DO UPDATE SET (%s) = (%s)",
        buf_string(&names), buf_string(&values), buf_string(&names), buf_string(&values));
    return database_query(sql, row, NULL, err);
}

int record_delete(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *key = cJSON_CreateObject();

    if (record_is_sandbox(record))
        return 0;
    json_set_string(key, "id", record->id);
    return database_query("DELETE FROM workspaces WHERE id = :id", key, NULL, err);
}

int record_load_all(void (*take)(struct record *record), struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r = database_query("SELECT * FROM workspaces ORDER BY created_at", NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        struct record record = {0};

        FOR_EACH_COLUMN(column) {
            if (column->is_text)
                *text_field(&record, column) = xstrdup(json_get_string(row, column->name));
            else
                *number_field(&record, column) = json_get_int(row, column->name, 0);
        }
        take(&record);
    }
    return r;
}
