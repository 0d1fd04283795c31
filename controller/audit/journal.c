#include "controller/audit/journal.h"

#include "controller/audit/room.h"
#include "controller/base/data_dir.h"
#include "controller/base/settings.h"
#include "controller/base/store.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/io/fiber.h"

#include <fcntl.h>

#define FOLD_DELAY_MS 1000
#define RETRY_DELAY_MS 5000
#define TRIM_INTERVAL_MS (60 * 1000)
#define PENDING_MAX (64 * MIB)
#define PENDING_BATCH (256 * KIB) /* folded at once, since a batch is copied several times */
#define PENDING_PAUSE (8 * MIB)

/* A spool holds an entry a line. Its format's version is in its name. */
#define SPOOL_NAME "audit-v1-%d.spool"
#define SPOOLS 2

static const char *const migrations[] = {
    "CREATE TABLE audit ("
    "  id INTEGER PRIMARY KEY, sequence INTEGER NOT NULL, started_at TEXT NOT NULL,"
    "  workspace_id TEXT, workspace TEXT, who TEXT NOT NULL, tool TEXT NOT NULL,"
    "  read_only INTEGER NOT NULL, outcome TEXT NOT NULL, ended_job TEXT, entry TEXT NOT NULL);"
    "CREATE INDEX audit_by_sequence ON audit (sequence);"
    "CREATE INDEX audit_by_time ON audit (started_at);"
    "CREATE INDEX audit_by_workspace ON audit (workspace_id, read_only, id);"
    "CREATE INDEX audit_running ON audit (id) WHERE outcome = 'running';"
    "CREATE UNIQUE INDEX audit_ended_jobs ON audit (workspace_id, ended_job)",
    NULL,
};

/* Folding the same entries again changes nothing, so a spool can be replayed at any time. */
static const char fold_sql[] =
    "INSERT INTO audit SELECT json_extract(value, '$.id'), json_extract(value, '$.sequence'),"
    "  json_extract(value, '$.startedAt'), json_extract(value, '$.workspaceId'),"
    "  json_extract(value, '$.workspace'), json_extract(value, '$.who'),"
    "  json_extract(value, '$.tool'), json_extract(value, '$.readOnly') IS 1,"
    "  json_extract(value, '$.outcome'),"
    "  iif(json_extract(value, '$.tool') = 'job_ended', json_extract(value, '$.jobId'), NULL), "
    "value"
    " FROM json_each(:batch) WHERE true"
    " ON CONFLICT (id) DO UPDATE SET (sequence, workspace_id, workspace, outcome, entry) ="
    "  (excluded.sequence, excluded.workspace_id, excluded.workspace, excluded.outcome,"
    "   excluded.entry) WHERE excluded.sequence > sequence"
    " ON CONFLICT DO NOTHING";

#define KEEP_LATEST(kind)                                                                          \
    ";DELETE FROM audit WHERE " kind " AND id <= (SELECT id FROM audit WHERE " kind                \
    "  ORDER BY id DESC LIMIT 1 OFFSET :rows)"

/*
 * What workstations cause is counted apart, so that a flood of it cannot push the rest out. So are
 * their pushes, which change what is outside.
 */
static const char trim_sql[] =
    "DELETE FROM audit WHERE started_at < :oldest AND id < (SELECT max(id) FROM audit)"
    // clang-format off
    KEEP_LATEST("who != 'workstation'")
    KEEP_LATEST("who = 'workstation' AND tool = 'push'")
    KEEP_LATEST("who = 'workstation' AND tool != 'push'");
// clang-format on

static const char last_sql[] =
    "SELECT (SELECT max(id) FROM audit) AS id, (SELECT max(sequence) FROM audit) AS sequence";

static const char interrupt_sql[] =
    "UPDATE audit SET outcome = 'interrupted', entry = json_set(entry, '$.outcome', 'interrupted')"
    "  WHERE outcome = 'running' AND id <= :last";

static struct {
    struct store *store;
    int spools[SPOOLS];
    int active;         /* the spool being appended to; the other is being folded, or is empty */
    struct buf pending; /* ",entry" for each entry not yet folded */
    int64_t last_id, last_sequence, next_trim;
    int64_t inherited; /* the last id from before the start, until those have been closed */
    struct waitq written, filled, folded;
    struct fiber_lock folding;
    struct fiber_group folder;
} journal = {.spools = {-1, -1}, .pending.max = PENDING_MAX};

static void add_pending(struct slice entry)
{
    if (entry.len >= buf_room(&journal.pending))
        return; /* the database has been failing for long, and has said so in the log */
    buf_putc(&journal.pending, ',');
    buf_append(&journal.pending, entry);
}

void journal_write(cJSON *entry)
{
    AUTO_BUF struct buf line = {0};

    if (!json_get(entry, "id"))
        json_set_int(entry, "id", ++journal.last_id);
    json_set_int(entry, "sequence", ++journal.last_sequence);

    /* The newline comes first, so that a line which a full disk cut short spoils no other. */
    buf_putc(&line, '\n');
    json_print(&line, entry);
    fd_write_all(journal.spools[journal.active], buf_slice(&line));
    audit_room_take(line.len);
    add_pending(slice_skip(buf_slice(&line), 1));
    fiber_wake(&journal.written);
    if (journal.pending.len >= PENDING_BATCH)
        fiber_wake(&journal.filled);
}

static int fold(struct error *err)
{
    size_t len = journal.pending.len;

    if (len == 0)
        return 0;
    AUTO_JSON cJSON *params =
        JSON_OF({"batch", json_format("[%s]", buf_string(&journal.pending) + 1)});
    journal.active = !journal.active;
    int r = store_query(journal.store, fold_sql, params, NULL, err);
    if (r < 0)
        return r;

    buf_consume(&journal.pending, len);
    if (journal.pending.len == 0)
        buf_free(&journal.pending);
    fiber_wake(&journal.folded);
    return ftruncate(journal.spools[!journal.active], 0) < 0
               ? error_errno(err, "cannot empty the audit spool")
               : 0;
}

/* What was running when the last controller ended never will finish. */
static int close_inherited(struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"last", json_int(journal.inherited)});

    int r = journal.inherited ? store_query(journal.store, interrupt_sql, params, NULL, err) : 0;
    if (r == 0)
        journal.inherited = 0;
    return r;
}

int journal_sync(struct error *err)
{
    SCOPED_SHIELD();

    fiber_lock(&journal.folding);
    int r = fold(err) ?: close_inherited(err);
    fiber_unlock(&journal.folding);
    return r;
}

static int trim(struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"rows", json_int(settings.audit_max_rows)});
    char oldest[UNITS_TEXT_SIZE];

    if (now_ms() < journal.next_trim)
        return 0;
    journal.next_trim = now_ms() + TRIM_INTERVAL_MS;
    if (settings.audit_retention_ms)
        json_set_string(params, "oldest",
                        units_format_time(MAX(wall_ms() - settings.audit_retention_ms, 0), oldest));
    return store_query(journal.store, trim_sql, params, NULL, err);
}

static int gather_batch(void)
{
    SCOPED_TIMEOUT(FOLD_DELAY_MS);
    int r = journal.pending.len < PENDING_BATCH ? fiber_wait(&journal.filled) : fiber_status();

    return r == -ETIMEDOUT ? 0 : r;
}

static void keep_folding(UNUSED void *unused)
{
    struct error err;

    for (int r = 0; r == 0;) {
        if (journal.pending.len == 0) {
            r = fiber_wait(&journal.written);
        } else if ((r = gather_batch()) == 0 && (journal_sync(&err) ?: trim(&err)) < 0) {
            log_line("cannot store the audit trail: %s", err.message);
            r = fiber_sleep(RETRY_DELAY_MS);
        }
    }
}

static void count_past(struct slice entry, const char *key, int64_t *last)
{
    slice_to_int(json_member(entry, key), *last, INT64_MAX, last);
}

static int open_spool(int index, struct error *err)
{
    AUTO_FREE char *name = xasprintf(SPOOL_NAME, index);
    AUTO_BUF struct buf left_over = {0};
    struct slice line;

    if ((journal.spools[index] = data_dir_open(name, O_APPEND, err)) < 0)
        return journal.spools[index];
    int r = fd_read_all(journal.spools[index], &left_over);
    if (r < 0 && !left_over.overflowed)
        return error_sys(err, r, "cannot read %s/%s", settings.data_dir, name);
    for (struct slice rest = buf_slice(&left_over); slice_split(&rest, '\n', &line);) {
        if (json_kind(line) != JSON_OBJECT || json_check(line, err) < 0)
            continue;
        add_pending(line);
        count_past(line, "id", &journal.last_id);
        count_past(line, "sequence", &journal.last_sequence);
    }
    return 0;
}

int journal_open(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("audit.db");
    AUTO_JSON cJSON *rows = NULL;

    int r = store_open(path, migrations, &journal.store, err)
                ?: store_query(journal.store, last_sql, NULL, &rows, err);
    journal.last_id = json_get_int(cJSON_GetArrayItem(rows, 0), "id", 0);
    journal.last_sequence = json_get_int(cJSON_GetArrayItem(rows, 0), "sequence", 0);
    for (int i = 0; i < SPOOLS && r == 0; i++)
        r = open_spool(i, err);
    if (r < 0)
        return r;

    /* On a full disk this waits, as what is written later does. */
    journal.inherited = journal.last_id;
    r = journal_sync(err) ?: trim(err);
    if (r < 0 && r != -ENOSPC)
        return r;
    fiber_start(&journal.folder, keep_folding, NULL);
    return 0;
}

void journal_close(void)
{
    fiber_group_stop(&journal.folder);
    if (journal.store)
        fold(IGNORE_ERROR); /* the spool still has it all */
    store_close(TAKE_PTR(journal.store));
    for (int i = 0; i < SPOOLS; i++)
        fd_close(&journal.spools[i]);
    buf_free(&journal.pending);
}

int64_t journal_wait(int64_t sequence)
{
    while (journal.last_sequence <= sequence && fiber_wait(&journal.written) == 0)
        continue;
    return journal.last_sequence;
}

int journal_wait_for_room(void)
{
    int r = 0;

    while (r == 0 && journal.pending.len >= PENDING_PAUSE)
        r = fiber_wait(&journal.folded);
    while (r == 0 && audit_room_check(IGNORE_ERROR) < 0)
        r = fiber_sleep(RETRY_DELAY_MS);
    return r;
}

int journal_query(const char *sql, const cJSON *params, cJSON **entries, struct error *err)
{
    AUTO_JSON cJSON *rows = NULL, *found = cJSON_CreateArray();
    const cJSON *row;

    int r = store_query(journal.store, sql, params, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        cJSON *entry;

        if (json_parse(slice_of(json_get_string(row, "entry")), &entry, err) == 0)
            cJSON_AddItemToArray(found, entry);
    }
    if (r == 0)
        *entries = TAKE_PTR(found);
    return r;
}
