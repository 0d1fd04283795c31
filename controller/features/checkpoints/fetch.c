/* Asks for the contents of listed files, and stores what comes. */
#include "controller/features/checkpoints/intake.h"

#include "controller/features/checkpoints/pieces.h"
#include "lib/base/digest.h"

/*
 * The agent answers only once it has read a whole batch, so a turn must fit in one: or else be for
 * one file, whose request is its last frame.
 */
#define TURN_SIZE_MAX (CHECKPOINT_BATCH_SIZE / 2)
#define TURN_DATA_BYTES ((int64_t)(32 * MIB))

#define CONTENT_MAX (16 * MIB)
#define OFFERED_BYTES_MAX (16 * MIB) /* of hashes; pieces beyond those are sent again */
#define PIECE_BYTES 96               /* a guess at its row and index, besides the data */

/* In a full store, a file that would have to shrink more than this is not read at all. */
#define HOPED_COMPRESSION 4

static void put_known(struct db *db, int64_t earlier, struct buf *frames)
{
    AUTO_VERSION struct version version = {0};
    AUTO_BUF struct buf hashes = {0};

    version_load(db, earlier, &version);
    for (struct extent extent;
         hashes.len < OFFERED_BYTES_MAX && content_next(&version.content, &extent);)
        if (extent.piece)
            piece_append_hash(db, extent.piece, &hashes);
    for (struct slice rest = buf_slice(&hashes); rest.len;
         rest = slice_skip(rest, CHECKPOINT_PIECE_MAX))
        frame_put(frames, FRAME_KNOWN, slice_head(rest, CHECKPOINT_PIECE_MAX));
}

static void give_up(struct intake *intake, struct version *version, enum unsaved why)
{
    intake->lacks_room |= why == UNSAVED_NO_ROOM;
    version->entry.unsaved = why;
    version_update(intake->db, version->id, &version->entry, SLICE_NONE);
}

static bool is_hopeless(const struct intake *intake, const struct version *version,
                        const struct wanted_file *wanted)
{
    return intake->lacks_room && !wanted->earlier &&
           version->entry.size / HOPED_COMPRESSION > room_left(&intake->room);
}

bool intake_ask(struct intake *intake, enum intake_queue queue, struct buf *frames)
{
    struct buf *waiting = &intake->queues[queue];
    AUTO_VERSION struct version version = {0};
    struct wanted_file wanted;

    intake->queue = queue;
    for (int64_t bytes = 0; waiting->len && bytes < TURN_DATA_BYTES;
         buf_consume(waiting, sizeof(wanted))) {
        size_t before = frames->len;

        memcpy(&wanted, waiting->data, sizeof(wanted));
        if (!version_load(intake->db, wanted.id, &version) || version.died ||
            !S_ISREG(version.entry.mode) || (queue != QUEUE_DOUBTFUL && !version.entry.unsaved))
            continue;
        if (is_hopeless(intake, &version, &wanted)) {
            give_up(intake, &version, UNSAVED_NO_ROOM);
            continue;
        }
        if (wanted.earlier && version.entry.size > (int64_t)CHECKPOINT_PIECE_MIN)
            put_known(intake->db, wanted.earlier, frames);
        frame_put(frames, FRAME_READ, version.entry.path);
        if (frames->len > TURN_SIZE_MAX && intake->asked.len) {
            buf_truncate(frames, before);
            break;
        }
        buf_append(&intake->asked, SLICE(&wanted.id, sizeof(wanted.id)));
        bytes += MIN(version.entry.size, TURN_DATA_BYTES);
    }
    if (intake->asked.len)
        frame_put(frames, FRAME_END, SLICE_NONE);
    return intake->asked.len;
}

static bool add_extent(struct intake *intake, struct extent extent, int64_t length)
{
    if (length <= 0 || length > INT64_MAX - intake->length || intake->content.len > CONTENT_MAX)
        return false;
    intake->length += length;
    intake->data_bytes += extent.hole ? 0 : length;
    content_append(&intake->content, extent);
    return intake->data_bytes <= intake->max_file_bytes;
}

/* Returns 0 if there is no room. */
static int64_t store_piece(struct intake *intake, struct slice bytes)
{
    uint8_t hash[CHECKPOINT_HASH_SIZE];

    digest_sha256(bytes, hash);
    int64_t id = piece_find(intake->db, hash, &(int64_t){0});
    if (id)
        return id;
    piece_pack(intake->db, bytes, &intake->packed);
    if (!room_take(&intake->room, ROOM_FOR_DATA, (int64_t)intake->packed.len + PIECE_BYTES,
                   buf_slice(&intake->content)))
        return 0;
    id = piece_insert(intake->db, hash, bytes.len, buf_slice(&intake->packed));
    intake->first_new_piece = intake->first_new_piece ?: id;
    return id;
}

static bool take_piece(struct intake *intake, struct slice bytes)
{
    int64_t id = intake->is_dropped || !bytes.len ? 0 : store_piece(intake, bytes);

    intake->is_dropped = !id;
    return add_extent(intake, (struct extent){.piece = id}, (int64_t)bytes.len);
}

/* A piece that was known when it was offered may have been thinned out since. */
static bool take_known_piece(struct intake *intake, struct slice hash)
{
    int64_t size = 1;

    if (hash.len != CHECKPOINT_HASH_SIZE)
        return false;
    int64_t id = piece_find(intake->db, (const uint8_t *)hash.data, &size);
    intake->is_dropped |= !id;
    return add_extent(intake, (struct extent){.piece = id}, size);
}

/* A file that only looked unchanged. If it was, all that is noted is its new inode and ctime. */
static void settle_doubt(struct intake *intake, struct version *old, struct file_entry *read,
                         struct slice content)
{
    bool was_relinked = read->inode != old->entry.inode && MAX(read->links, old->entry.links) > 1;
    bool is_same_file = entries_are_same_file(&old->entry, read);

    if (read->unsaved == UNSAVED_GONE || (old->entry.unsaved && read->unsaved && is_same_file))
        return;
    if (old->entry.unsaved
            ? !is_same_file
            : read->unsaved || was_relinked || !entries_look_alike(&old->entry, read) ||
                  !slice_equal(old->content, content)) {
        intake_replace(intake, old, read, content);
        return;
    }
    read->links = MAX(read->links, old->entry.links); /* as it was, in the checkpoints so far */
    if (old->entry.unsaved || !is_same_file || (read->flags & ENTRY_UNSURE) != old->entry.flags)
        version_update(intake->db, old->id, read, content);
}

/* A file that has changed since it was listed will do, unless a later call may have done that. */
static void settle_content(struct intake *intake, struct version *listed, struct file_entry *read,
                           struct slice content)
{
    bool is_late = read->flags & ENTRY_OVERTAKEN || listed->born != intake->number;

    if (read->unsaved)
        give_up(intake, listed, read->unsaved == UNSAVED_GONE ? UNSAVED_CHANGING : read->unsaved);
    else if (is_late && !entries_are_same_file(&listed->entry, read))
        give_up(intake, listed, UNSAVED_CHANGING);
    else
        version_update(intake->db, listed->id, read, content);
}

static bool end_file(struct intake *intake, struct file_entry *read)
{
    AUTO_VERSION struct version version = {0};
    struct slice content = buf_slice(&intake->content);
    int64_t id;

    memcpy(&id, intake->asked.data, sizeof(id));
    buf_consume(&intake->asked, sizeof(id));
    if (!version_load(intake->db, id, &version))
        return intake->db->failed;
    if (!S_ISREG(read->mode) || !slice_equal(read->path, version.entry.path) ||
        (!read->unsaved && !intake->is_dropped && read->size != intake->length))
        return false;

    if (!read->unsaved && (intake->is_dropped || (!slice_equal(content, version.content) &&
                                                  !room_take(&intake->room, ROOM_FOR_DATA,
                                                             (int64_t)content.len, content))))
        read->unsaved = UNSAVED_NO_ROOM;
    intake->lacks_room |= read->unsaved == UNSAVED_NO_ROOM;
    if (read->unsaved && intake->first_new_piece) {
        DB_RUN(intake->db, "DELETE FROM pieces WHERE id >= ?", DB_INT(intake->first_new_piece));
        room_measure(&intake->room);
    }
    (intake->queue == QUEUE_DOUBTFUL ? settle_doubt : settle_content)(
        intake, &version, read, read->unsaved ? SLICE_NONE : content);

    buf_clear(&intake->content);
    intake->length = intake->data_bytes = intake->first_new_piece = 0;
    intake->is_dropped = false;
    return true;
}

static bool take_frame(struct intake *intake, const struct frame *frame)
{
    struct file_entry entry;
    int64_t length;

    if (!intake->asked.len)
        return frame->type == FRAME_END;
    switch (frame->type) {
    case FRAME_PIECE:
        return take_piece(intake, frame->payload);
    case FRAME_SAME:
        return take_known_piece(intake, frame->payload);
    case FRAME_HOLE:
        return frame_as_number(frame, &length) &&
               add_extent(intake, (struct extent){.hole = length}, length);
    case FRAME_ENTRY:
        return frame_as_entry(frame, &entry) && end_file(intake, &entry);
    default:
        return false;
    }
}

int intake_take_contents(struct intake *intake, struct slice frames, struct error *err)
{
    struct frame frame = {0};

    while (frame.type != FRAME_END && frame_next(&frames, &frame))
        if (!take_frame(intake, &frame))
            return intake_refuse(err);
    return db_check(intake->db, err) ?: frame.type == FRAME_END;
}
