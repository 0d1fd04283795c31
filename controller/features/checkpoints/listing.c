/* Merges the agent's listing with the current versions. Both come in the order of their paths. */
#include "controller/features/checkpoints/intake.h"

#define LISTED_MAX (64 * 1000 * 1000)
#define QUEUED_MAX (4 * 1000 * 1000)
#define SMALL_FILE_MAX (256 * KIB)
#define WRITEBACK_MS_MAX (5 * 60 * 1000) /* the kernel takes 35 s by default */

/* Generous guesses at what a row and its indexes take, besides its path and content. */
#define VERSION_BYTES 160
#define END_BYTES 24

void intake_begin(struct intake *intake, struct db *db, const struct room_limits *limits,
                  int64_t max_file_bytes)
{
    *intake = (struct intake){db, .max_file_bytes = max_file_bytes};
    for (size_t i = 0; i < QUEUES; i++)
        intake->queues[i] = BUF_LIMITED(QUEUED_MAX * sizeof(struct wanted_file));
    intake->inodes = BUF_LIMITED(QUEUED_MAX * sizeof(int64_t));
    DB_RUN(db, "BEGIN");
    intake->number = db_latest(db) + 1;
    room_begin(&intake->room, db, limits);
}

/* After a power cut, a file that was rewritten in place can have its new times and its old data. */
void intake_note_boot(struct intake *intake, int64_t boot_ms)
{
    int64_t latest_ms =
        DB_RUN(intake->db, "SELECT at FROM checkpoints WHERE id = ?", DB_INT(intake->number - 1));

    if (latest_ms && latest_ms < boot_ms)
        intake->unsynced_since = (latest_ms - WRITEBACK_MS_MAX) * NANOSECONDS_PER_MS;
}

void intake_release(struct intake *intake)
{
    struct buf *const buffers[] = {&intake->scope, &intake->last_path, &intake->inodes,
                                   &intake->asked, &intake->content,   &intake->packed};

    sqlite3_reset(TAKE_PTR(intake->current));
    version_release(&intake->old);
    for (size_t i = 0; i < QUEUES; i++)
        buf_free(&intake->queues[i]);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buf_free(buffers[i]);
}

int intake_refuse(struct error *err)
{
    return error_set(err, EPROTO, "the workspace's agent is misbehaving: it talks nonsense");
}

static void take_room_for_record(struct intake *intake, int64_t bytes, struct slice content)
{
    struct db *db = intake->db;

    if (!room_take(&intake->room, ROOM_FOR_RECORD, bytes, content) && !db->failed)
        db->failed = error_set(&db->failure, ENOSPC,
                               "the store is full of checkpoints that must be kept; the owner can "
                               "raise BERTH_CHECKPOINT_BUDGET, or make room on the disk");
}

static void note_inode(struct intake *intake, int64_t inode)
{
    if (buf_append(&intake->inodes, SLICE(&inode, sizeof(inode))) < 0)
        intake->lacks_names = true;
}

/* The file's other names may have changed with it, and those raise no event. */
static void note_links(struct intake *intake, const struct file_entry *entry)
{
    if (entry->links > 1 && !intake->is_whole)
        note_inode(intake, entry->inode);
}

/* `successor` is the content that takes its place, whose pieces no thinning may sweep meanwhile. */
static void end_version(struct intake *intake, const struct version *old, struct slice successor)
{
    take_room_for_record(intake, END_BYTES, successor);
    version_end(intake->db, old->id, intake->number);
    note_links(intake, &old->entry);
    intake->has_changed = true;
}

int64_t intake_replace(struct intake *intake, const struct version *old,
                       const struct file_entry *entry, struct slice content)
{
    int64_t bytes =
        (int64_t)(VERSION_BYTES + 3 * entry->path.len + entry->target.len + content.len);

    if (old->id) {
        take_room_for_record(intake, bytes, content);
        end_version(intake, old, content);
    } else if (!room_take(&intake->room, ROOM_FOR_DATA, bytes, content)) {
        intake->lacks_room = intake->lacks_names = true;
        return 0;
    }
    intake->has_changed = true;
    return version_insert(intake->db, intake->number, entry, content);
}

static void enqueue(struct intake *intake, enum intake_queue queue, int64_t id, int64_t earlier)
{
    struct wanted_file wanted = {id, earlier};

    if (id && buf_append(&intake->queues[queue], SLICE(&wanted, sizeof(wanted))) < 0)
        intake->lacks_names = true;
}

static void want(struct intake *intake, const struct file_entry *entry, int64_t id, int64_t earlier)
{
    intake->queued_bytes += MIN(entry->size, intake->max_file_bytes);
    enqueue(intake, entry->size > (int64_t)SMALL_FILE_MAX ? QUEUE_LARGE : QUEUE_SMALL, id, earlier);
}

/* The same inode under another name, as after a rename. */
static void find_renamed(struct intake *intake, const struct file_entry *entry,
                         struct version *renamed)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(intake->db,
                 "SELECT " VERSION_COLUMNS " FROM (SELECT * FROM versions INDEXED BY by_inode"
                 " WHERE inode = ? AND inode <> 0 ORDER BY id DESC LIMIT 4)"
                 " WHERE size = ? AND mtime = ? AND NOT unsaved LIMIT 1",
                 DB_INT(entry->inode), DB_INT(entry->size), DB_INT(entry->mtime));

    version_next(intake->db, row, renamed);
}

static void add_file(struct intake *intake, const struct version *old, struct file_entry *entry)
{
    AUTO_VERSION struct version renamed = {0};

    if (intake->number > 1)
        find_renamed(intake, entry, &renamed);
    if (renamed.id && entries_are_same_file(&renamed.entry, entry) && !renamed.entry.flags &&
        !entry->flags) {
        intake_replace(intake, old, entry, renamed.content);
        return;
    }
    entry->unsaved = UNSAVED_YET;
    want(intake, entry, intake_replace(intake, old, entry, SLICE_NONE), renamed.id ?: old->id);
}

static void merge_entry(struct intake *intake, const struct version *old, struct file_entry *entry)
{
    bool is_readable_file = S_ISREG(entry->mode) && !entry->unsaved;
    bool is_same = old->id && entries_are_same_file(&old->entry, entry);
    bool is_sure = !(old->entry.flags & ENTRY_UNSURE) && !(entry->flags & ENTRY_WRITTEN) &&
                   (!intake->unsynced_since || entry->ctime < intake->unsynced_since);

    if (is_same && old->entry.unsaved == entry->unsaved && (is_sure || !is_readable_file))
        return;
    note_links(intake, entry);
    if (is_readable_file && is_same && old->entry.unsaved)
        want(intake, entry, old->id, 0); /* another try */
    else if (is_readable_file && !old->entry.unsaved && old->id &&
             entries_look_alike(&old->entry, entry))
        enqueue(intake, QUEUE_DOUBTFUL, old->id, old->id);
    else if (is_readable_file && entry->size)
        add_file(intake, old, entry);
    else if (!is_same || !is_sure || old->entry.unsaved || !S_ISREG(entry->mode))
        intake_replace(intake, old, entry, SLICE_NONE);
}

static void advance(struct intake *intake)
{
    version_next(intake->db, intake->current, &intake->old);
}

static void end_scope(struct intake *intake)
{
    for (; intake->old.id; advance(intake))
        end_version(intake, &intake->old, SLICE_NONE);
}

static bool take_scope(struct intake *intake, struct slice path)
{
    struct slice last = buf_slice(&intake->scope);
    AUTO_BUF struct buf beyond = {0};

    if ((path.len && !checkpoint_path_is_valid(path)) ||
        (intake->has_scope &&
         (checkpoint_path_compare(path, last) < 0 || checkpoint_path_is_within(path, last))))
        return false;
    end_scope(intake);
    intake->has_scope = true;
    intake->is_whole = !path.len;
    buf_clear(&intake->scope);
    buf_append(&intake->scope, path);

    /* No path sorts after a name that is longer than any can be. */
    buf_append(&beyond, path);
    for (size_t i = 0; i < (path.len ? 1 : NAME_MAX + 1); i++)
        buf_putc(&beyond, path.len ? '\1' : '\xff');
    intake->current = DB_QUERY(intake->db,
                               "SELECT " VERSION_COLUMNS " FROM versions INDEXED BY current"
                               " WHERE died IS NULL AND path >= ? AND path < ? AND born < ?"
                               " ORDER BY path",
                               DB_BLOB(buf_slice(&intake->scope)), DB_BLOB(buf_slice(&beyond)),
                               DB_INT(intake->number));
    advance(intake);
    return true;
}

static bool take_entry(struct intake *intake, struct file_entry *entry)
{
    static const struct version none;
    const struct version *old = &intake->old;

    if (!intake->has_scope || !checkpoint_path_is_within(entry->path, buf_slice(&intake->scope)) ||
        checkpoint_path_compare(entry->path, buf_slice(&intake->last_path)) <= 0)
        return false;
    buf_clear(&intake->last_path);
    buf_append(&intake->last_path, entry->path);

    for (; old->id && checkpoint_path_compare(old->entry.path, entry->path) < 0; advance(intake))
        end_version(intake, old, SLICE_NONE);
    bool is_known = old->id && slice_equal(old->entry.path, entry->path);
    bool is_closed_folder = entry->unsaved && (S_ISDIR(entry->mode) || !entry->inode);
    merge_entry(intake, is_known ? old : &none, entry);
    if (is_known)
        advance(intake);

    /* What cannot be seen is taken to be as it was. */
    while (is_closed_folder && old->id && checkpoint_path_is_within(old->entry.path, entry->path))
        advance(intake);
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;

    return (first > second) - (first < second);
}

/* For a list whose items begin with an id. */
static void sort_and_drop_repeats(struct buf *list, size_t item_size)
{
    size_t kept = 0;

    if (list->len)
        qsort(list->data, list->len / item_size, item_size, compare_ids);
    for (size_t at = 0; at < list->len; at += item_size) {
        if (kept && compare_ids(list->data + kept - item_size, list->data + at) == 0)
            continue;
        memmove(list->data + kept, list->data + at, item_size);
        kept += item_size;
    }
    buf_truncate(list, kept);
}

static void doubt_other_names(struct intake *intake)
{
    sort_and_drop_repeats(&intake->inodes, sizeof(int64_t));
    for (size_t at = 0; at < intake->inodes.len; at += sizeof(int64_t)) {
        AUTO_ROWS sqlite3_stmt *rows = DB_QUERY(
            intake->db,
            "SELECT id FROM versions INDEXED BY by_inode"
            " WHERE inode = ? AND inode <> 0 AND died IS NULL AND born < ?",
            DB_INT(*(const int64_t *)(void *)(intake->inodes.data + at)), DB_INT(intake->number));

        while (db_next(intake->db, rows))
            enqueue(intake, QUEUE_DOUBTFUL, sqlite3_column_int64(rows, 0),
                    sqlite3_column_int64(rows, 0));
    }
    sort_and_drop_repeats(&intake->queues[QUEUE_DOUBTFUL], sizeof(struct wanted_file));
}

static bool take_frame(struct intake *intake, const struct frame *frame)
{
    struct file_entry entry;
    int64_t inode;

    switch (frame->type) {
    case FRAME_SCOPE:
        return take_scope(intake, frame->payload);
    case FRAME_ENTRY:
        return frame_as_entry(frame, &entry) && take_entry(intake, &entry);
    case FRAME_MAPPED:
        if (!frame_as_number(frame, &inode))
            return false;
        note_inode(intake, inode);
        return true;
    case FRAME_END:
        end_scope(intake);
        sqlite3_reset(TAKE_PTR(intake->current));
        doubt_other_names(intake);
        return true;
    default:
        return false;
    }
}

int intake_take_listing(struct intake *intake, struct slice frames, struct error *err)
{
    struct frame frame = {0};

    while (frame.type != FRAME_END && frame_next(&frames, &frame)) {
        if (frame.type != FRAME_END && ++intake->listed > LISTED_MAX)
            return error_set(err, E2BIG,
                             "there are more than %d files and folders; delete some, or move them "
                             "out of /workspace",
                             LISTED_MAX);
        if (!take_frame(intake, &frame))
            return intake_refuse(err);
    }
    return db_check(intake->db, err) ?: frame.type == FRAME_END;
}
