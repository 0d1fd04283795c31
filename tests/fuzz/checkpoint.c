/* What an agent sends when a checkpoint is saved, on top of one that an honest agent sent. */
#include "controller/features/checkpoints/intake.h"
#include "controller/features/checkpoints/pieces.h"
#include "controller/features/checkpoints/plan.h"
#include "tests/fuzz/support/fuzz.h"

#define BUDGET ((int64_t)(256 * KIB))
#define PRECIOUS "days of work"

static const struct file_entry precious = {SLICE("a", 1), .mode = S_IFREG | 0644,
                                           .size = sizeof(PRECIOUS) - 1, .inode = 1, .links = 2};

/* Reads batches to the end of a turn. */
static int take_turn(struct intake *intake, struct frame_link *link,
                     int (*take)(struct intake *, struct slice, struct error *))
{
    struct slice frames;
    int r;

    do
        r = frame_read_batch(link, &frames) ?: take(intake, fuzz_copy(frames), IGNORE_ERROR);
    while (r == 0);
    return MIN(r, 0);
}

/* Whatever is taken in before a failure is kept, which is worse than what the controller does. */
static int save(struct db *db, struct slice bytes)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(bytes, fuzz_piece(bytes), NULL);
    AUTO_FRAME_LINK struct frame_link link = {stream, .batch_len = 0};
    CLEANUP(intake_release) struct intake intake;

    intake_begin(&intake, db, &(struct room_limits){BUDGET, 0, INT32_MAX}, MIB);
    int r = take_turn(&intake, &link, intake_take_listing);
    for (enum intake_queue queue = 0; queue < QUEUES; queue++)
        while (r == 0 && intake_ask(&intake, queue, &link.out)) {
            buf_clear(&link.out);
            r = take_turn(&intake, &link, intake_take_contents);
        }
    if (db->failed == -ENOSPC)
        db->failed = 0;
    DB_RUN(db, "INSERT INTO checkpoints (id, at) VALUES (?, 0)", DB_INT(intake.number));
    DB_RUN(db, "COMMIT");
    return r;
}

static void save_honestly(struct db *db)
{
    AUTO_BUF struct buf frames = {0};

    frame_put(&frames, FRAME_SCOPE, SLICE_NONE);
    frame_put_entry(&frames, FRAME_ENTRY, &precious);
    frame_put(&frames, FRAME_END, SLICE_NONE);
    frame_put(&frames, FRAME_PIECE, slice_of(PRECIOUS));
    frame_put_entry(&frames, FRAME_ENTRY, &precious);
    frame_put(&frames, FRAME_END, SLICE_NONE);
    ensure(save(db, fuzz_copy(buf_slice(&frames))) == 0);
}

static void check_versions(struct db *db)
{
    AUTO_ROWS sqlite3_stmt *rows = DB_QUERY(db, "SELECT " VERSION_COLUMNS " FROM versions");
    AUTO_VERSION struct version version = {0};
    AUTO_BUF struct buf bytes = {0};

    ensure(version_next(db, rows, &version) && version.born == 1 && version.died != 1);
    ensure(entries_look_alike(&version.entry, &precious) && !version.entry.unsaved);
    ensure(content_load(db, version.content, version.entry.size, &bytes));
    ensure(slice_is(buf_slice(&bytes), PRECIOUS));
    while (version_next(db, rows, &version)) {
        ensure(version.born == 2 && checkpoint_path_is_valid(version.entry.path));
        if (S_ISREG(version.entry.mode) && !version.entry.unsaved)
            ensure(content_load(db, version.content, version.entry.size, NULL));
    }
}

/* Whatever was stored can be told of, and undone. */
static void check_undo(struct db *db)
{
    struct undo_record record = {.selection = {1, 2, .step = 0}, .before = 2};
    AUTO_JSON cJSON *summary = compare_summarize(db, &record.selection);
    CLEANUP(plan_release) struct plan plan;
    AUTO_BUF struct buf frames = {0};
    struct frame frame = {0};

    plan_make(&plan, db, &record);
    for (bool has_more = true; has_more; buf_clear(&frames)) {
        has_more = plan_next_batch(&plan, &frames);
        for (struct slice rest = buf_slice(&frames); rest.len;)
            ensure(frame_next(&rest, &frame) &&
                   (frame.type != FRAME_PUT || frame_as_entry(&frame, &(struct file_entry){0})));
    }
    ensure(frame.type == FRAME_END);
}

static void try_input(struct slice input)
{
    AUTO(db_close) struct db *db = NULL;

    ensure(db_open(":memory:", &db, IGNORE_ERROR) == 0);
    save_honestly(db);
    save(db, input);
    check_versions(db);
    check_undo(db);
    ensure(!db->failed && db_used_bytes(db) <= 2 * BUDGET);
}

void fuzz(struct slice input)
{
    fuzz_in_fiber(try_input, input);
}
