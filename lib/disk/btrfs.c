#include "lib/disk/btrfs.h"

#include "lib/base/util.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#define COUNTERS "/sys/fs/btrfs/%s/allocation/data/%s"
#define UUID_SIZE sizeof("00000000-0000-0000-0000-000000000000")
#define COUNTER_NAME_MAX 16

/* A hardened workstation can close a folder to its watcher. The last answer then stands. */
static const char *find_uuid(int folder)
{
    static __thread char uuid[UUID_SIZE];
    AUTO_CLOSE int opened = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct btrfs_ioctl_fs_info_args info = {0};

    if (opened < 0 || ioctl(opened, BTRFS_IOC_FS_INFO, &info) < 0)
        return uuid;
    for (size_t i = 0, at = 0; i < sizeof(info.fsid); i++) {
        const char *dash = i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "";

        at += (size_t)snprintf(uuid + at, sizeof(uuid) - at, "%s%02x", dash, info.fsid[i]);
    }
    return uuid;
}

static uint64_t read_counter(const char *uuid, const char *name)
{
    char path[sizeof(COUNTERS) + UUID_SIZE + COUNTER_NAME_MAX];
    char text[sizeof("18446744073709551615\n")] = "";

    snprintf(path, sizeof(path), COUNTERS, uuid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strtoull(text, NULL, 10) : 0;
}

/* Data moves from the second counter to the first, so in this order none counts twice. */
uint64_t btrfs_uncommitted(int folder)
{
    const char *uuid = find_uuid(folder);
    uint64_t placed = read_counter(uuid, "bytes_reserved");

    return placed + read_counter(uuid, "bytes_may_use");
}
