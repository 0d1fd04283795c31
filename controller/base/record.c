#include "controller/base/record.h"

#include "controller/base/database.h"
#include "lib/protocol/spare.h"

#include <ctype.h>

const char *const workspace_state_names[] = {"stopped", "running", "destroyed", NULL};
const char *const profile_names[] = {"workstation", "hardened", "privileged", NULL};
const char *const bounded_profile_names[] = {"workstation", "hardened", NULL};
const char *const network_names[] = {"bridge", "none", "allowlist", NULL};
const char *const storage_names[] = {"none", "bind", "volume", "claim", NULL};

/* A column has the name of its field. */
#define FIELD(field) #field, offsetof(struct record, field)

static const struct column {
    const char *name;
    size_t offset;
} texts[] = {{FIELD(id)},           {FIELD(name)},
             {FIELD(backend)},      {FIELD(engine_id)},
             {FIELD(image)},        {FIELD(runtime)},
             {FIELD(folder)},       {FIELD(storage_driver)},
             {FIELD(endpoint)},     {FIELD(endpoint_token)},
             {FIELD(image_id)},     {FIELD(system)},
             {FIELD(trial_system)}, {FIELD(old_systems)}},
  numbers[] = {{FIELD(generation)},
               {FIELD(memory)},
               {FIELD(millicpus)},
               {FIELD(created_at)},
               {FIELD(updated_at)}};

#define FOR_EACH_COLUMN(column, list)                                                              \
    for (const struct column *(column) = (list); (column) < (list) + ARRAY_SIZE(list); (column)++)

static char **text_field(const struct record *record, const struct column *column)
{
    return (void *)((char *)record + column->offset);
}

static int64_t *number_field(const struct record *record, const struct column *column)
{
    return (void *)((char *)record + column->offset);
}

unsigned record_choice(const char *const *names, const char *name, unsigned fallback)
{
    for (unsigned i = 0; names[i]; i++)
        if (streq(names[i], name))
            return i;
    return fallback;
}

void record_free(struct record *record)
{
    FOR_EACH_COLUMN(column, texts)
        record_set(text_field(record, column), NULL);
}

struct record record_copy(const struct record *record)
{
    struct record copy = {0};

    record_assign(&copy, record);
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
    struct record old = *to;

    *to = *from;
    FOR_EACH_COLUMN(column, texts) {
        record_set(text_field(&old, column), *text_field(from, column));
        *text_field(to, column) = *text_field(&old, column);
    }
}

bool record_answers_to(const struct record *record, const char *id_or_name)
{
    return strcasecmp(record->name, id_or_name) == 0 || strcasecmp(record->id, id_or_name) == 0;
}

bool record_is_spare(const struct record *record)
{
    return slice_ends_with(slice_of(record->name), SPARE_MARK);
}

const char *record_hostname(const struct record *record, char hostname[HOSTNAME_SIZE])
{
    const char *name = record->name;
    size_t len = record->kind == KIND_SANDBOX ? strspn(name, LETTERS_AND_DIGITS) : strlen(name);

    if (record->kind != KIND_SANDBOX && record_is_spare(record))
        return memcpy(hostname, SPARE_HOSTNAME, sizeof(SPARE_HOSTNAME));
    len = MIN(len, HOSTNAME_SIZE - 1);
    for (size_t i = 0; i < len; i++)
        hostname[i] = isalnum((unsigned char)name[i]) ? name[i] : '-';
    hostname[len] = '\0';
    return hostname;
}

/* Sysbox gives a container all that Docker needs inside, and is weakened by the flag. */
bool record_is_privileged(const struct record *record)
{
    return record->profile != PROFILE_HARDENED &&
           !(record->runtime && strstr(record->runtime, "sysbox"));
}

bool record_has_outer(const struct record *record)
{
    return record->profile == PROFILE_WORKSTATION && record->kind != KIND_ATTACHED &&
           record_is_privileged(record);
}

bool record_has_layer(const struct record *record)
{
    return record_has_outer(record) && record->system;
}

bool record_has_systems(const struct record *record)
{
    return record->system || record->old_systems;
}

static cJSON *to_row(const struct record *record)
{
    cJSON *row = cJSON_CreateObject();

    FOR_EACH_COLUMN(column, texts)
        json_set_string(row, column->name, *text_field(record, column));
    FOR_EACH_COLUMN(column, numbers)
        json_set_int(row, column->name, *number_field(record, column));
    json_set_int(row, "state", record->state);
    json_set_int(row, "pending", record->pending);
    json_set_int(row, "filling", record->filling);
    json_set_int(row, "image_pinned", record->image_pinned);
    json_set_int(row, "image_is_saved", record->image_is_saved);
    json_set_string(row, "profile", profile_names[record->profile]);
    json_set_string(row, "network", network_names[record->network]);
    json_set_string(row, "storage", storage_names[record->storage]);
    return row;
}

/* What a damaged row leaves in doubt is taken for the strictest. */
static struct record from_row(const cJSON *row)
{
    struct record record = {
        .kind = json_get_string(row, "endpoint") ? KIND_ATTACHED : KIND_WORKSPACE,
        .state = (unsigned)MIN((uint64_t)json_get_int(row, "state", 0), WORKSPACE_DESTROYED),
        .pending = (unsigned)json_get_int(row, "pending", 0),
        .filling = json_get_int(row, "filling", 0),
        .image_pinned = json_get_int(row, "image_pinned", 0),
        .image_is_saved = json_get_int(row, "image_is_saved", 0),
        .profile = record_choice(profile_names, json_get_string(row, "profile"), PROFILE_HARDENED),
        .network = record_choice(network_names, json_get_string(row, "network"), NETWORK_NONE),
        .storage = record_choice(storage_names, json_get_string(row, "storage"), STORAGE_NONE),
    };

    FOR_EACH_COLUMN(column, texts)
        *text_field(&record, column) = xstrdup(json_get_string(row, column->name));
    FOR_EACH_COLUMN(column, numbers)
        *number_field(&record, column) = json_get_int(row, column->name, 0);
    return record;
}

int record_save(const struct record *record, struct error *err)
{
    AUTO_JSON cJSON *row = to_row(record);
    AUTO_BUF struct buf names = {0}, values = {0};
    const cJSON *column;

    cJSON_ArrayForEach(column, row) {
        buf_printf(&names, "%s%s", names.len ? ", " : "", column->string);
        buf_printf(&values, "%s:%s", values.len ? ", " : "", column->string);
    }

    /* Not INSERT OR REPLACE, which would delete the rows that refer to this one. */
    AUTO_FREE char *sql = xasprintf(
        "INSERT INTO workspaces (%s) VALUES (%s) ON CONFLICT (id) DO UPDATE SET (%s) = (%s)",
        buf_string(&names), buf_string(&values), buf_string(&names), buf_string(&values));
    return database_query(sql, row, NULL, err);
}

int record_delete(const struct record *record, struct error *err)
{
    return database_query_by_id("DELETE FROM workspaces WHERE id = :id", record->id, err);
}

int record_load_all(void (*take)(const struct record *record), struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r = database_query("SELECT * FROM workspaces ORDER BY created_at", NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        AUTO_RECORD struct record record = from_row(row);

        take(&record);
    }
    return r;
}
