#include "controller/audit/room.h"

#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"

#include <sys/stat.h>

#define MEASURING_STEP (256 * KIB)

/* SQLite's log alone grows to half of this. */
#define ALLOWANCE_MIN ((int64_t)(8 * MIB))

static struct {
    struct space space;
    bool is_at_reserve, is_spent;
    int64_t size_at_reserve;
    size_t unmeasured;
} room;

/* With its spools, which grow while a commit is slow. */
static int64_t size_of_trail(void)
{
    CLEANUP(globfree) glob_t files = {0};
    int64_t size = 0;
    struct stat st;

    fs_glob(settings.data_dir, "audit[.-]*", GLOB_NOSORT, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        size += stat(files.gl_pathv[i], &st) < 0 ? 0 : st.st_size;
    return size;
}

static void measure(void)
{
    room.unmeasured = 0;
    if (disk_read_space(settings.data_dir, &room.space, IGNORE_ERROR) < 0)
        return;
    if (room.space.free >= room.space.reserve) {
        room.is_at_reserve = room.is_spent = false;
        return;
    }

    int64_t size = size_of_trail();
    if (!TAKE_VALUE(room.is_at_reserve, true))
        room.size_at_reserve = size;
    room.is_spent |= size - room.size_at_reserve >
                     MAX(room.space.reserve / SPACE_ALLOWANCE_SHARE, ALLOWANCE_MIN);
}

void audit_room_take(size_t bytes)
{
    room.unmeasured += bytes;
    if (room.unmeasured >= MEASURING_STEP)
        measure();
}

int audit_room_check(struct error *err)
{
    if (room.is_spent)
        measure();
    int r = room.is_spent ? disk_check_space(settings.data_dir, &room.space, 0, err) : 0;
    return r < 0 ? error_wrap(err, r,
                              "the audit trail has no room, so nothing was done; tell the owner")
                 : 0;
}
