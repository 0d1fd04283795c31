#include "controller/base/disk.h"

#include "controller/base/settings.h"
#include "lib/base/units.h"
#include "lib/disk/space.h"
#include "lib/protocol/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static int64_t reserve(void)
{
    FOR_EACH_SETTING(setting)
        if (setting->field == &settings.disk_reserve && settings_value(setting))
            return settings.disk_reserve;
    return DISK_RESERVE_BY_SIZE;
}

/* A sandbox's folders are in its memory. */
const char *disk_variable(const struct record *record)
{
    static char text[2 * sizeof("-9223372036854775808")];

    if (record->kind == KIND_SANDBOX)
        return "0,0";
    snprintf(text, sizeof(text), "%" PRId64 ",%" PRId64, settings.disk, reserve());
    return text;
}

int disk_check_room(const char *folder, int64_t bytes, struct error *err)
{
    AUTO_CLOSE int fd = open(folder, O_PATH | O_CLOEXEC);
    char free_text[UNITS_TEXT_SIZE], reserve_text[UNITS_TEXT_SIZE];
    struct space space = {0};

    int r = fd < 0 ? -errno : space_read(fd, reserve(), &space);
    if (r < 0)
        return error_sys(err, r, "cannot tell how much room %s has", folder);
    if (bytes <= space.free - space.reserve)
        return 0;
    return error_set(err, ENOSPC,
                     "the disk of %s has %s free, and Berth keeps %s free; make room, as with "
                     "`berth workspace prune`, or lower BERTH_DISK_RESERVE",
                     folder, units_format_size(space.free, free_text),
                     units_format_size(space.reserve, reserve_text));
}
