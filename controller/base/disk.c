#include "controller/base/disk.h"

#include "controller/base/settings.h"
#include "lib/base/units.h"
#include "lib/protocol/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define GUARD_STEP ((int64_t)MIB)

int64_t disk_reserve(void)
{
    FOR_EACH_SETTING(setting)
        if (setting->field == &settings.disk_reserve && settings_value(setting))
            return settings.disk_reserve;
    return DISK_RESERVE_BY_SIZE;
}

/* A sandbox's folders are in its memory, but not the volumes that its image declares. */
const char *disk_variable(const struct record *record)
{
    static char text[2 * sizeof("-9223372036854775808")];

    snprintf(text, sizeof(text), "%" PRId64 ",%" PRId64,
             record->kind == KIND_SANDBOX ? 0 : settings.disk, disk_reserve());
    return text;
}

static int read_space(const char *folder, int64_t reserve, struct space *space, struct error *err)
{
    AUTO_CLOSE int fd = open(folder, O_PATH | O_CLOEXEC);

    int r = fd < 0 ? -errno : space_read(fd, reserve, space);
    return r < 0 ? error_sys(err, r, "cannot tell how much room %s has", folder) : 0;
}

int disk_read_space(const char *folder, struct space *space, struct error *err)
{
    return read_space(folder, disk_reserve(), space, err);
}

int64_t disk_room(const char *folder)
{
    struct space space = {0};

    return disk_read_space(folder, &space, IGNORE_ERROR) < 0 ? 0
                                                             : MAX(space.free - space.reserve, 0);
}

int disk_check_space(const char *name, const struct space *space, int64_t bytes, struct error *err)
{
    char free_text[UNITS_TEXT_SIZE], reserve_text[UNITS_TEXT_SIZE];

    if (bytes <= space->free - space->reserve)
        return 0;
    return error_set(err, ENOSPC,
                     "the disk of %s has %s free, and Berth keeps %s free; make room, as with "
                     "`berth workspace prune`, or lower BERTH_DISK_RESERVE",
                     name, units_format_size(space->free, free_text),
                     units_format_size(space->reserve, reserve_text));
}

int disk_check_room(const char *folder, int64_t bytes, struct error *err)
{
    struct space space = {0};

    return disk_read_space(folder, &space, err) ?: disk_check_space(folder, &space, bytes, err);
}

struct disk_guard disk_guard_of(const char *folder)
{
    return (struct disk_guard){folder, disk_reserve(), 0};
}

int disk_guard_take(void *context, int64_t bytes, struct error *err)
{
    struct disk_guard *guard = context;
    struct space space = {0};

    if (bytes <= guard->unchecked) {
        guard->unchecked -= bytes;
        return 0;
    }
    int r = read_space(guard->folder, guard->reserve, &space, err)
                ?: disk_check_space(guard->folder, &space, bytes, err);
    guard->unchecked = r < 0 ? 0 : MIN(space.free - space.reserve - bytes, GUARD_STEP);
    return r;
}
