#include "controller/features/checkpoints/versions.h"

#define SHORT_PATH_MAX 256

/* For the ten numbers of VERSION_COLUMNS that are an entry's, and its content. */
#define ENTRY_VALUES(entry, content)                                                               \
    DB_INT((entry)->mode), DB_INT((entry)->uid), DB_INT((entry)->gid), DB_INT((entry)->size),      \
        DB_INT((entry)->mtime), DB_INT((entry)->ctime), DB_INT((entry)->inode),                    \
        DB_INT((entry)->links), DB_INT((entry)->unsaved), DB_INT((entry)->flags &ENTRY_UNSURE),    \
        DB_BLOB(S_ISLNK((entry)->mode) ? (entry)->target : (content))

void version_release(struct version *version)
{
    buf_free(&version->bytes);
}

bool version_next(struct db *db, sqlite3_stmt *rows, struct version *version)
{
    struct file_entry *entry = &version->entry;
    int64_t *const numbers[] = {&version->id,  &version->born, &version->died, &entry->mode,
                                &entry->uid,   &entry->gid,    &entry->size,   &entry->mtime,
                                &entry->ctime, &entry->inode,  &entry->links,  &entry->unsaved,
                                &entry->flags};
    int column = 0;

    buf_clear(&version->bytes);
    *version = (struct version){.bytes = version->bytes};
    if (!db_next(db, rows))
        return false;
    for (; column < (int)ARRAY_SIZE(numbers); column++)
        *numbers[column] = sqlite3_column_int64(rows, column);

    buf_append(&version->bytes, db_bytes(rows, column));
    size_t path_len = version->bytes.len;
    buf_append(&version->bytes, db_bytes(rows, column + 1));
    entry->path = slice_head(buf_slice(&version->bytes), path_len);
    *(S_ISLNK(entry->mode) ? &entry->target : &version->content) =
        slice_skip(buf_slice(&version->bytes), path_len);
    return true;
}

bool version_load(struct db *db, int64_t id, struct version *version)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT " VERSION_COLUMNS " FROM versions WHERE id = ?", DB_INT(id));

    return version_next(db, row, version);
}

bool version_load_current(struct db *db, struct slice path, struct version *version)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT " VERSION_COLUMNS " FROM versions WHERE path = ? AND died IS NULL",
                 DB_BLOB(path));

    return version_next(db, row, version);
}

int64_t version_insert(struct db *db, int64_t born, const struct file_entry *entry,
                       struct slice content)
{
    DB_RUN(db,
           "INSERT INTO versions (mode, uid, gid, size, mtime, ctime, inode, links, unsaved, flags,"
           " content, path, born) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           ENTRY_VALUES(entry, content), DB_BLOB(entry->path), DB_INT(born));
    return sqlite3_last_insert_rowid(db->sqlite);
}

void version_update(struct db *db, int64_t id, const struct file_entry *entry, struct slice content)
{
    DB_RUN(db,
           "UPDATE versions SET (mode, uid, gid, size, mtime, ctime, inode, links, unsaved, flags,"
           " content) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
           ENTRY_VALUES(entry, content), DB_INT(id));
}

void version_end(struct db *db, int64_t id, int64_t died)
{
    DB_RUN(db, "UPDATE versions SET died = ? WHERE id = ?", DB_INT(died), DB_INT(id));
}

bool entries_look_alike(const struct file_entry *a, const struct file_entry *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid && a->size == b->size &&
           a->mtime == b->mtime && slice_equal(a->target, b->target);
}

bool entries_are_same_file(const struct file_entry *a, const struct file_entry *b)
{
    return entries_look_alike(a, b) && a->inode == b->inode && a->ctime == b->ctime;
}

bool versions_are_equal_but_for_time(const struct version *a, const struct version *b)
{
    struct file_entry at_same_time = b->entry;

    if (a->id == b->id || !a->id || !b->id)
        return a->id == b->id;
    at_same_time.mtime = a->entry.mtime;
    return entries_look_alike(&a->entry, &at_same_time) && !a->entry.unsaved && !b->entry.unsaved &&
           slice_equal(a->content, b->content);
}

bool versions_are_equal(const struct version *a, const struct version *b)
{
    return a->entry.mtime == b->entry.mtime && versions_are_equal_but_for_time(a, b);
}

cJSON *version_short_path(const struct file_entry *entry)
{
    AUTO_BUF struct buf text = {0};
    bool is_cut = entry->path.len > SHORT_PATH_MAX;

    checkpoint_path_spell(&text, slice_head(entry->path, SHORT_PATH_MAX),
                          S_ISDIR(entry->mode) && !is_cut);
    buf_puts(&text, is_cut ? "..." : "");
    return json_text(buf_slice(&text));
}

const char *version_explain_lack(int64_t unsaved)
{
    switch (unsaved) {
    case UNSAVED_YET:
        return "not yet read";
    case UNSAVED_TOO_LARGE:
        return "too large";
    case UNSAVED_UNREADABLE:
        return "unreadable";
    case UNSAVED_MOUNT:
        return "another mount";
    case UNSAVED_TOO_DEEP:
        return "too deep";
    case UNSAVED_NO_ROOM:
        return "no room in the store";
    case UNSAVED_DAMAGED:
        return "damaged in the store";
    default:
        return "changing as it was read";
    }
}

cJSON *version_describe_lack(const struct file_entry *entry, const char *before_reason)
{
    return JSON_OF(
        {"path", version_short_path(entry)},
        {"why", json_format("%s%s", before_reason, version_explain_lack(entry->unsaved))});
}
