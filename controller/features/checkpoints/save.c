#include "controller/features/checkpoints/save.h"

#include "controller/base/disk.h"
#include "controller/base/mask.h"
#include "controller/base/settings.h"
#include "controller/features/checkpoints/compare.h"
#include "controller/features/checkpoints/intake.h"
#include "controller/features/checkpoints/pieces.h"
#include "controller/features/checkpoints/undo_log.h"
#include "lib/base/fs.h"

#define SILENCE_MS_MAX (120 * 1000)
#define COMMIT_BYTES ((int64_t)(128 * MIB))
#define CAUSE_MAX 48
#define WORD_MAX 64
#define COMMAND_MAX 200
#define NAMED_MAX 5

/* What a new store takes, and what a checkpoint's own row may. */
#define EMPTY_STORE_BYTES ((int64_t)MIB)
#define CHECKPOINT_BYTES 4096

struct save {
    struct history *history;
    const struct save_options *options;
    struct frame_link link;
    struct room_limits limits;
    int64_t max_file_bytes, boot_ms;
    char *cause;
    cJSON *call;

    struct intake intake;
    struct slice frames;
    enum {
        LISTING,
        DOUBTING,
        STORING,
        DONE
    } phase;
    int64_t latest;
    int64_t room_left;
    cJSON *lack;
};

static int put_in_words(int r, struct error *err)
{
    return r < 0 ? error_sys(err, r, "the workspace's agent broke off") : 0;
}

int save_read_batch(struct frame_link *link, struct slice *frames, struct error *err)
{
    SCOPED_TIMEOUT(SILENCE_MS_MAX);

    return put_in_words(frame_read_batch(link, frames), err);
}

int save_flush(struct frame_link *link, struct error *err)
{
    SCOPED_TIMEOUT(SILENCE_MS_MAX);

    return put_in_words(frame_flush(link), err);
}

static cJSON *masked(const cJSON *blame, const char *key, size_t max)
{
    const char *text = json_get_string(blame, key);

    return text ? mask_text(slice_of(text), max) : NULL;
}

/* The agent says which call or job was at work. An undo's cause has a space, which its cannot. */
static void take_blame(struct save *save, const cJSON *blame)
{
    const char *cause = json_get_string(blame, "cause");

    if (!cause || strlen(cause) > CAUSE_MAX || cause[strspn(cause, LETTERS_AND_DIGITS "-")])
        return;
    save->cause = xstrdup(cause);
    save->call = JSON_OF({"tool", masked(blame, "tool", WORD_MAX)},
                         {"command", masked(blame, "command", COMMAND_MAX)},
                         {"jobId", masked(blame, "jobId", WORD_MAX)});
}

static void write_summary(struct save *save)
{
    const struct intake *intake = &save->intake;
    struct db *db = intake->db;
    struct selection one = {intake->number - 1, intake->number, .step = 0};
    AUTO_JSON cJSON *summary = one.first ? compare_summarize(db, &one) : cJSON_CreateObject();
    AUTO_BUF struct buf text = {0};

    /* All is new in the first, and sorting a whole tree would take long. */
    if (!one.first) {
        json_set_int(summary, "added",
                     DB_RUN(db, "SELECT count(*) FROM versions WHERE mode & ? <> ?", DB_INT(S_IFMT),
                            DB_INT(S_IFDIR)));
        compare_add_unsaved(db, intake->number, NAMED_MAX, summary);
    }
    if (intake->lacks_names)
        json_set_bool(summary, "incomplete", true);
    json_print(&text, summary);
    DB_RUN(db, "UPDATE checkpoints SET changed = ? WHERE id = ?", DB_TEXT(buf_string(&text)),
           DB_INT(intake->number));
}

static void record_checkpoint(struct save *save)
{
    struct intake *intake = &save->intake;
    AUTO_BUF struct buf call = {0};

    undo_log_take_blame(intake->db, &save->cause, &save->call);
    save->latest = intake->number - 1;
    if (!intake->has_changed && save->latest)
        return;

    /* There is no state before the first for an undo to go back to. */
    const char *cause = save->latest++ ? save->cause : NULL;
    if (cause)
        json_print(&call, save->call);
    room_take(&intake->room, ROOM_FOR_RECORD, CHECKPOINT_BYTES, SLICE_NONE);
    DB_RUN(intake->db,
           "INSERT INTO checkpoints (id, at, cause, call, step) VALUES (?1, ?2, ?3, ?4,"
           " iif(?3 IS NULL, NULL, coalesce((SELECT step FROM checkpoints WHERE cause = ?3), ?1)))",
           DB_INT(intake->number), DB_INT(wall_ms()), DB_TEXT(cause),
           DB_TEXT(cause ? buf_string(&call) : NULL));
    write_summary(save);
}

static void finish(struct save *save)
{
    struct intake *intake = &save->intake;

    save->lack = JSON_OF({"checkpoint", json_int(save->latest)});
    if (save->latest == intake->number)
        compare_add_unsaved(intake->db, intake->number, NAMED_MAX, save->lack);
    if (json_get(save->lack, "unsaved"))
        write_summary(save);
    if (intake->lacks_names)
        json_set_bool(save->lack, "incomplete", true);
    if (!intake->lacks_room && save->history->room_lacked)
        room_make(&intake->room, 0, SLICE_NONE);
    save->room_left = room_left(&intake->room);
    if (intake->room.has_thinned)
        DB_RUN(intake->db, "PRAGMA incremental_vacuum");
    DB_RUN(intake->db, "COMMIT");
}

/* At the end of the agent's turn: leaves the next requests in the link, or ends the save. */
static void prepare_turn(struct save *save)
{
    struct intake *intake = &save->intake;
    struct buf *out = &save->link.out;

    if (save->phase != STORING) {
        save->phase = DOUBTING;
        if (intake_ask(intake, QUEUE_DOUBTFUL, out))
            return;
        record_checkpoint(save);
        save->phase = STORING;
    } else if (intake->room.uncommitted > COMMIT_BYTES) {
        DB_RUN(intake->db, "COMMIT");
        DB_RUN(intake->db, "BEGIN");
        intake->room.uncommitted = 0;
    }
    if (!intake_ask(intake, QUEUE_SMALL, out) && !intake_ask(intake, QUEUE_LARGE, out)) {
        finish(save);
        save->phase = DONE;
    }
}

static int take_batch(struct db *db, void *argument, struct error *err)
{
    struct save *save = argument;
    struct intake *intake = &save->intake;

    if (!intake->db) {
        intake_begin(intake, db, &save->limits, save->max_file_bytes);
        intake_note_boot(intake, save->boot_ms);
    }
    intake->room.limits.disk_room = save->limits.disk_room;
    room_measure(&intake->room);

    int r = (save->phase == LISTING ? intake_take_listing
                                    : intake_take_contents)(intake, save->frames, err);
    if (r > 0)
        prepare_turn(save);
    return MIN(r, 0);
}

/* What was found stays, and its files are read at the next save, if they are still the same. */
static int break_off(struct db *db, void *argument, UNUSED struct error *err)
{
    struct save *save = argument;

    intake_release(&save->intake);
    if (save->phase == STORING && save->intake.first_new_piece)
        DB_RUN(db, "DELETE FROM pieces WHERE id >= ?", DB_INT(save->intake.first_new_piece));
    if (save->phase == STORING)
        DB_RUN(db, "COMMIT");
    else
        DB_RUN(db, "ROLLBACK");
    return 0;
}

/* What may not fit is stored before the answer, so that the answer can name it. */
static bool is_found(const struct save *save)
{
    return save->phase == STORING && save->intake.queued_bytes < room_left(&save->intake.room);
}

static int converse(struct save *save, struct error *err)
{
    AUTO_FREE char *folder = settings_data_path(HISTORY_FOLDER);
    void (*found)(struct history *, void *) = save->options->found;
    int r = 0;

    while (r == 0 && save->phase != DONE) {
        r = save_read_batch(&save->link, &save->frames, err);
        save->limits.disk_room = disk_room(folder);
        r = r ?: history_use(save->history, take_batch, save, err);
        if (r == 0 && found && is_found(save))
            TAKE_PTR(found)(save->history, save->options->context);
        if (r == 0 && save->phase == DONE) {
            frame_put_number(&save->link.out, FRAME_SAVED, save->latest);
            frame_put(&save->link.out, FRAME_END, SLICE_NONE);
        }
        r = r ?: save_flush(&save->link, err);
    }
    if (r < 0 && save->intake.db) {
        SCOPED_SHIELD();
        if (save->phase != DONE)
            history_use(save->history, break_off, save, IGNORE_ERROR);
        history_forget_failure(save->history); /* what it holds can still be read */
    }
    return r;
}

static int begin(struct save *save, struct error *err)
{
    struct history *history = save->history;
    AUTO_FREE char *folder = settings_data_path(HISTORY_FOLDER);
    AUTO_JSON cJSON *blame = NULL;
    AUTO_JSON cJSON *params = JSON_OF({"maxFileBytes", json_int(save->max_file_bytes)},
                                      {"everything", json_bool(history->must_list_all)},
                                      {"undoFollows", json_bool(save->options->undo_follows)});

    int r = fs_mkdirs(folder, 0700, err) ?: disk_check_room(folder, EMPTY_STORE_BYTES, err);
    r = r
            ?: link_open_stream(history->workspace, CHECKPOINT_SAVE_METHOD, params,
                                &save->link.stream, &blame, err);
    take_blame(save, blame);
    save->boot_ms =
        wall_ms() - 1000 * (int64_t)(uint32_t)json_get_int(blame, CHECKPOINT_UPTIME_KEY, -1);
    return r;
}

/* What was left out for lack of room is tried again when there is much more of it. */
static void note_outcome(struct save *save, bool listed_all)
{
    struct history *history = save->history;

    if (listed_all)
        history->must_list_all = false;
    if (save->intake.lacks_room) {
        history->room_lacked = MAX(save->room_left, 0) + (int64_t)MIB;
    } else if (history->room_lacked && save->room_left / 2 > history->room_lacked) {
        history->room_lacked = 0;
        history->must_list_all = true;
    }
    if (json_get(save->lack, "unsaved") || json_get(save->lack, "incomplete")) {
        cJSON_Delete(history->lack);
        history->lack = TAKE_PTR(save->lack);
    }
}

int save_checkpoint(struct history *history, const struct save_options *options, struct error *err)
{
    struct save save = {history, options,
                        .limits = {history_settings.budget, history_settings.keep_ms, 0},
                        .max_file_bytes = history_settings.max_file_bytes};
    bool lists_all = history->must_list_all;

    int r = begin(&save, err) ?: converse(&save, err);
    if (r == 0)
        note_outcome(&save, lists_all);

    save.intake.current = NULL; /* only a thread may touch it, and it is reset by now */
    intake_release(&save.intake);
    if (r == 0)
        stream_finish(save.link.stream);
    stream_close(save.link.stream);
    frame_link_release(&save.link);
    free(save.cause);
    cJSON_Delete(save.call);
    cJSON_Delete(save.lack);
    return r;
}
