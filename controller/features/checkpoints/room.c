#include "controller/features/checkpoints/room.h"

#include "controller/features/checkpoints/pieces.h"

#include <sys/stat.h>

#define BULK_PERCENT 85
#define SMALL_PERCENT 95
#define SMALL_SAVE_MAX ((int64_t)MIB)

/* Thinning reads every version, so it frees this much more than is needed. */
#define SLACK_PERCENT 5

/* Data passes through the log and is then copied, and the workspace needs room too. */
#define DISK_SHARE 3

#define HOUR_MS (60 * 60 * 1000)
#define DAY_MS (24 * HOUR_MS)

/* A checkpoint was the workspace's state until the next was made. ?1 is when it may go. */
#define OLD_CHECKPOINTS                                                                            \
    "(SELECT id, at, lead(at) OVER (ORDER BY id) AS until FROM checkpoints)"                       \
    " WHERE until < ?1 AND id NOT IN (SELECT checkpoint FROM names)"                               \
    " AND id < (SELECT coalesce(min(first), 1e18) FROM undos WHERE state = 0)"

void room_begin(struct room *room, struct db *db, const struct room_limits *limits)
{
    int64_t size = db_file_bytes(db);
    struct stat file;

    /* What is only in the log so far has yet to take its room in the file. */
    int64_t owed = stat(db->path, &file) == 0 ? MAX(size - file.st_size, 0) : 0;
    *room = (struct room){db, *limits, .used = db_used_bytes(db)};
    room->disk_share = size + MAX(limits->disk_room - owed, 0) / DISK_SHARE;
}

void room_measure(struct room *room)
{
    room->used = db_used_bytes(room->db);
    if (room->limits.disk_room < room->uncommitted)
        room->disk_share = MIN(room->disk_share, room->used);
}

static int64_t ceiling(const struct room *room, int percent)
{
    return MIN(room->limits.budget / 100 * percent, room->disk_share);
}

int64_t room_left(const struct room *room)
{
    return ceiling(room, BULK_PERCENT) - room->used;
}

/* Keeps the last of each period. With none, it drops the oldest eighth. Returns whether any went.
 */
static bool thin(struct db *db, int64_t older_than, int64_t period_ms)
{
    if (period_ms)
        DB_RUN(db,
               "DELETE FROM checkpoints WHERE id IN"
               " (SELECT id FROM " OLD_CHECKPOINTS " AND at / ?2 = until / ?2)",
               DB_INT(older_than), DB_INT(period_ms));
    else
        DB_RUN(db,
               "WITH old AS (SELECT id FROM " OLD_CHECKPOINTS
               ") DELETE FROM checkpoints WHERE id IN"
               " (SELECT id FROM old ORDER BY id LIMIT (SELECT count(*) / 8 + 1 FROM old))",
               DB_INT(older_than));
    if (db->failed || !sqlite3_changes(db->sqlite))
        return false;

    DB_RUN(db, "UPDATE checkpoints SET merged = 1 WHERE id > 1 AND NOT merged"
               " AND id - 1 NOT IN (SELECT id FROM checkpoints)");
    DB_RUN(db, "DELETE FROM versions WHERE died IS NOT NULL AND NOT EXISTS"
               " (SELECT 1 FROM checkpoints AS c WHERE c.id >= born AND c.id < died)");
    return true;
}

void room_make(struct room *room, int64_t bytes, struct slice in_use)
{
    static const int64_t periods[] = {HOUR_MS, DAY_MS, 0};
    int64_t keep_ms = room->limits.keep_ms, older_than = keep_ms ? wall_ms() - keep_ms : 0;

    bytes += MIN(room->limits.budget, room->disk_share) / 100 * SLACK_PERCENT;
    for (size_t i = 0; room_left(room) < bytes && !room->can_thin_no_more; i += periods[i] != 0) {
        if (thin(room->db, older_than, periods[i])) {
            pieces_sweep(room->db, in_use);
            room->used = db_used_bytes(room->db);
            room->has_thinned = true;
        } else {
            room->can_thin_no_more = !periods[i];
        }
    }
}

bool room_take(struct room *room, enum room_need need, int64_t bytes, struct slice in_use)
{
    bool is_small = room->taken + bytes <= MIN(SMALL_SAVE_MAX, room->limits.budget / 100);
    int percent = need == ROOM_FOR_RECORD ? 100 : is_small ? SMALL_PERCENT : BULK_PERCENT;

    if (room_left(room) < bytes)
        room_make(room, bytes, in_use);
    if (room->used + bytes > ceiling(room, percent))
        return false;
    room->used += bytes;
    room->uncommitted += bytes;
    room->taken += need == ROOM_FOR_DATA ? bytes : 0;
    return true;
}
