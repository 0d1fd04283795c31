#include "controller/audit/room.h"

#include "controller/base/disk.h"
#include "controller/base/settings.h"

#include <sys/stat.h>

/* SQLite's log alone grows to half of this. */
#define ALLOWANCE_MIN ((int64_t)(8 * MIB))

static struct {
    struct space space;
    bool is_at_reserve, is_spent;
    int64_t size_at_reserve;
} room;

static int64_t size_of(const char *name)
{
    AUTO_FREE char *path = settings_data_path(name);
    struct stat st;

    return stat(path, &st) < 0 ? 0 : st.st_size;
}

void audit_room_measure(void)
{
    if (disk_read_space(settings.data_dir, &room.space, IGNORE_ERROR) < 0)
        return;

    int64_t size = size_of("audit.db") + size_of("audit.db-wal");
    int64_t allowance = MAX(room.space.reserve / SPACE_ALLOWANCE_SHARE, ALLOWANCE_MIN);
    if (!TAKE_VALUE(room.is_at_reserve, room.space.free < room.space.reserve))
        room.size_at_reserve = size;
    room.is_spent = room.is_at_reserve && size - room.size_at_reserve > allowance;
}

int audit_room_check(struct error *err)
{
    if (room.is_spent)
        audit_room_measure();
    int r = room.is_spent ? disk_check_space(settings.data_dir, &room.space, 0, err) : 0;
    return r < 0 ? error_wrap(err, r,
                              "the audit trail has no room, so nothing was done; tell the owner")
                 : 0;
}
