#include "controller/features/checkpoints/plan.h"

#include "controller/features/checkpoints/pieces.h"

#define PATHS_NAMED_MAX 10
#define FAILURES_NAMED_MAX 20

struct action {
    int64_t wanted, current; /* versions, or 0 */
    bool removes_first;      /* a folder and anything else cannot replace each other */
    bool adjusts;            /* only mode or owner differ */
};

void plan_add_failure(struct plan *plan, cJSON *failure)
{
    if (++plan->failed <= FAILURES_NAMED_MAX)
        cJSON_AddItemToArray(plan->failures, failure);
    else
        cJSON_Delete(failure);
}

static void add_name(cJSON *names, const struct file_entry *entry)
{
    if (cJSON_GetArraySize(names) < PATHS_NAMED_MAX && !S_ISDIR(entry->mode))
        cJSON_AddItemToArray(names, version_short_path(entry));
}

static bool differs_only_outside(const struct version *wanted, const struct version *current)
{
    const struct file_entry *a = &wanted->entry, *b = &current->entry;
    bool is_same_inode = a->inode == b->inode;

    if ((a->mode & S_IFMT) != (b->mode & S_IFMT) || a->size != b->size)
        return false;
    if (!S_ISREG(a->mode))
        return slice_equal(a->target, b->target);
    if (a->unsaved || b->unsaved) /* chmod, as far as can be told */
        return is_same_inode && a->mtime == b->mtime && a->mode != b->mode;
    return slice_equal(wanted->content, current->content) &&
           (is_same_inode || MAX(a->links, b->links) == 1);
}

static bool has_copy(struct db *db, struct version *current)
{
    if (S_ISREG(current->entry.mode) && !current->entry.unsaved &&
        !content_load(db, current->content, current->entry.size, NULL))
        current->entry.unsaved = UNSAVED_DAMAGED;
    return !current->entry.unsaved;
}

static bool is_possible(struct plan *plan, const struct version *wanted, struct version *current)
{
    if (wanted->entry.unsaved && !S_ISDIR(wanted->entry.mode))
        plan_add_failure(plan, version_describe_lack(&wanted->entry, "no copy from then: "));
    else if (!has_copy(plan->db, current))
        plan_add_failure(plan, version_describe_lack(&current->entry, "kept, as it has no copy: "));
    else
        return true;
    return false;
}

static void plan_path(const struct version *wanted, const struct version *after, void *context)
{
    struct plan *plan = context;
    const struct file_entry *entry = wanted->id ? &wanted->entry : &after->entry;
    AUTO_VERSION struct version current = {0};

    version_load_current(plan->db, entry->path, &current);
    if (versions_are_equal_but_for_time(wanted, &current))
        return;

    struct action action = {wanted->id, current.id,
                            .adjusts = differs_only_outside(wanted, &current)};

    /* After an interruption, a file that is newer than the undo is someone's later work. */
    if (current.born > plan->record->before && !action.adjusts && !S_ISDIR(current.entry.mode)) {
        plan_add_failure(
            plan, JSON_OF({"path", version_short_path(entry)},
                          {"why", json_string("it changed while the undo was interrupted")}));
        return;
    }
    if (!action.adjusts && !is_possible(plan, wanted, &current))
        return;
    if (S_ISDIR(entry->mode) && wanted->entry.unsaved)
        plan_add_failure(plan, version_describe_lack(entry, "no copy of what it held: "));
    action.removes_first =
        current.id && (!wanted->id || S_ISDIR(entry->mode) != S_ISDIR(current.entry.mode));
    buf_append(&plan->actions, SLICE(&action, sizeof(action)));
    add_name(plan->paths, entry);
    if (current.born > plan->record->selection.last)
        add_name(plan->overwritten, &current.entry);
}

void plan_make(struct plan *plan, struct db *db, const struct undo_record *record)
{
    *plan = (struct plan){db, record, .paths = cJSON_CreateArray(),
                          .overwritten = cJSON_CreateArray(), .failures = cJSON_CreateArray()};
    compare_each(db, &record->selection, true, plan_path, plan);
    plan->to_remove = plan->actions.len / sizeof(struct action);
    if (plan->actions.overflowed && !db->failed)
        db->failed =
            error_set(&db->failure, E2BIG, "too much has changed; undo some paths at a time");
}

void plan_release(struct plan *plan)
{
    buf_free(&plan->actions);
    cJSON_Delete(plan->paths);
    cJSON_Delete(plan->overwritten);
    cJSON_Delete(plan->failures);
    version_release(&plan->file);
}

static struct action action_at(const struct plan *plan, size_t index)
{
    struct action action;

    memcpy(&action, plan->actions.data + index * sizeof(action), sizeof(action));
    return action;
}

static void put_entry(struct buf *frames, enum frame_type type, struct file_entry entry)
{
    entry.unsaved = entry.flags = 0;
    frame_put_entry(frames, type, &entry);
}

static void put_expected(struct plan *plan, int64_t id, bool then_remove, struct buf *frames)
{
    AUTO_VERSION struct version current = {0};

    if (!version_load(plan->db, id, &current))
        return;
    put_entry(frames, FRAME_EXPECT, current.entry);
    if (then_remove)
        frame_put(frames, FRAME_REMOVE, current.entry.path);
}

/* The first of its other names is restored before the rest, if it needs to be at all. */
static void put_other_name(struct plan *plan, struct buf *frames)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(plan->db,
                 "SELECT min(path) FROM versions INDEXED BY by_inode WHERE inode = ?1"
                 " AND inode <> 0 AND id <> ?2 AND born <= ?3 AND (died IS NULL OR died > ?3)",
                 DB_INT(plan->file.entry.inode), DB_INT(plan->file.id),
                 DB_INT(plan->record->selection.first));

    if (db_next(plan->db, row) && db_bytes(row, 0).len)
        frame_put(frames, FRAME_LINKED, db_bytes(row, 0));
}

static void put_wanted(struct plan *plan, struct action action, struct buf *frames)
{
    struct version *file = &plan->file;

    if (!version_load(plan->db, action.wanted, file))
        return;
    if (action.current && !action.removes_first)
        put_expected(plan, action.current, false, frames);
    if (!action.adjusts && file->entry.links > 1)
        put_other_name(plan, frames);
    put_entry(frames, action.adjusts ? FRAME_ADJUST : FRAME_PUT, file->entry);
    plan->length = 0;
    if (action.adjusts || !S_ISREG(file->entry.mode))
        file->id = 0;
}

static void put_extent(struct plan *plan, struct buf *piece, struct buf *frames)
{
    struct version *file = &plan->file;
    struct extent extent;

    buf_clear(piece);
    bool has_more = content_next(&file->content, &extent);
    if (has_more && extent.hole && extent.hole <= file->entry.size - plan->length) {
        frame_put_number(frames, FRAME_HOLE, extent.hole);
        plan->length += extent.hole;
    } else if (has_more && !extent.hole && piece_load(plan->db, extent.piece, piece) &&
               (int64_t)piece->len <= file->entry.size - plan->length) {
        frame_put(frames, FRAME_PIECE, buf_slice(piece));
        plan->length += (int64_t)piece->len;
    } else if (!has_more && plan->length == file->entry.size) {
        frame_put(frames, FRAME_WHOLE, SLICE_NONE);
        file->id = 0;
    } else {
        file->entry.unsaved = UNSAVED_DAMAGED;
        plan_add_failure(plan, version_describe_lack(&file->entry, "no copy from then: "));
        file->id = 0;
    }
}

bool plan_next_batch(struct plan *plan, struct buf *frames)
{
    size_t count = plan->actions.len / sizeof(struct action);
    AUTO_BUF struct buf piece = {0};

    while (frames->len < CHECKPOINT_BATCH_SIZE) {
        if (plan->to_remove) {
            struct action action = action_at(plan, --plan->to_remove);
            if (action.removes_first)
                put_expected(plan, action.current, true, frames);
        } else if (plan->file.id) {
            put_extent(plan, &piece, frames);
        } else if (plan->next < count) {
            put_wanted(plan, action_at(plan, plan->next++), frames);
        } else {
            frame_put(frames, FRAME_END, SLICE_NONE);
            return false;
        }
    }
    return true;
}
