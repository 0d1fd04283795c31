#include "controller/features/checkpoints/verify.h"

#include "controller/base/findings.h"
#include "controller/features/checkpoints/history.h"
#include "controller/features/checkpoints/pieces.h"
#include "controller/features/checkpoints/saver.h"
#include "controller/features/checkpoints/versions.h"
#include "lib/base/units.h"

/* Saves go on between slices. */
#define PIECES_PER_SLICE 512
#define NAMED_MAX 3

struct verification {
    int64_t last_piece; /* that has been read */
    bool has_more;
    int64_t checkpoints, bytes, damaged;
    struct buf names;
};

static int read_slice(struct db *db, void *argument, UNUSED struct error *err)
{
    struct verification *check = argument;
    AUTO_ROWS sqlite3_stmt *rows =
        DB_QUERY(db, "SELECT id FROM pieces WHERE id > ? ORDER BY id LIMIT ?",
                 DB_INT(check->last_piece), DB_INT(PIECES_PER_SLICE));
    AUTO_BUF struct buf piece = {0};

    for (check->has_more = false; db_next(db, rows); check->has_more = true) {
        buf_clear(&piece);
        piece_load(db, check->last_piece = sqlite3_column_int64(rows, 0), &piece);
    }
    return 0;
}

static bool is_whole(struct db *db, const struct version *version)
{
    struct slice content = version->content;
    int64_t left = version->entry.size;

    for (struct extent extent; left >= 0 && content_next(&content, &extent);) {
        int64_t length = extent.hole
                             ?: DB_RUN(db, "SELECT size FROM pieces WHERE id = ? AND key NOT NULL",
                                       DB_INT(extent.piece));

        left = length > 0 ? left - length : -1;
    }
    return left == 0;
}

/* A damaged version becomes one with no copy, so a file that is still the same is saved again. */
static int find_damaged_files(struct db *db, void *argument, struct error *err)
{
    struct verification *check = argument;
    AUTO_VERSION struct version version = {0};

    if (!DB_RUN(db,
                "SELECT integrity_check = 'ok' FROM pragma_integrity_check('versions') LIMIT 1"))
        return error_set(err, EIO, "%s is damaged; move that file away, and checkpoints begin anew",
                         db->path);

    AUTO_ROWS sqlite3_stmt *rows = DB_QUERY(db, "SELECT " VERSION_COLUMNS " FROM versions");
    while (version_next(db, rows, &version)) {
        struct file_entry *entry = &version.entry;

        if (S_ISREG(entry->mode) && !entry->unsaved && !is_whole(db, &version)) {
            entry->unsaved = UNSAVED_DAMAGED;
            version_update(db, version.id, entry, SLICE_NONE);
        }
        if (entry->unsaved == UNSAVED_DAMAGED && ++check->damaged <= NAMED_MAX) {
            AUTO_JSON cJSON *path = version_short_path(entry);
            buf_printf(&check->names, "%s%s", check->names.len ? ", " : "", json_as_string(path));
        }
    }
    check->checkpoints += DB_RUN(db, "SELECT count(*) FROM checkpoints");
    check->bytes += db_file_bytes(db);
    return 0;
}

static int use_in_turn(struct history *history, history_work *work, void *argument,
                       struct error *err)
{
    AUTO_TURN turn = NULL;

    return history_take_turn(history, &turn, err) ?: history_use(history, work, argument, err);
}

static bool verify(struct history *history, struct verification *check, cJSON *findings)
{
    const char *name = history->workspace->record.name;
    struct error err;
    int r;

    check->last_piece = check->damaged = 0;
    buf_clear(&check->names);
    do
        r = use_in_turn(history, read_slice, check, &err);
    while (r == 0 && check->has_more);
    r = r ?: use_in_turn(history, find_damaged_files, check, &err);

    if (r < 0)
        found_error(findings, "checkpoints", "see that the data folder can be read", &err);
    else if (check->damaged)
        found_failure(findings, "checkpoints",
                      "check the disk; undo leaves those files alone, and any that are still the "
                      "same in the workspace are saved again",
                      "%s has %lld damaged %s: %s", name, (long long)check->damaged,
                      check->damaged == 1 ? "copy" : "copies", buf_string(&check->names));
    else if (history->failure && history->is_followed)
        found_warning(findings, "checkpoints", "mend that, and the next call saves one",
                      "the last of %s was not saved: %s", name, history->failure);
    else
        return true;
    history->must_list_all |= check->damaged > 0;
    if (check->damaged && history->is_followed)
        saver_ask(history);
    return false;
}

void verify_checkpoints(cJSON *findings)
{
    AUTO(workspaces_release) struct workspace **held = workspaces_hold_all();
    struct verification check = {0};
    char size[UNITS_TEXT_SIZE];
    bool are_sound = true;

    for (struct workspace **each = held; *each; each++)
        if (history_exists(*each) && !record_is_spare(&(*each)->record))
            are_sound &= verify(history_of(*each), &check, findings);
    if (are_sound)
        found_ok(findings, "checkpoints", "%lld verified, in %s", (long long)check.checkpoints,
                 units_format_size(check.bytes, size));
    buf_free(&check.names);
}
