#include "lib/disk/space.h"

#include "lib/disk/btrfs.h"
#include "lib/protocol/disk.h"

#include <linux/magic.h>

#define DEFAULT_RESERVE_SHARE 10
#define DEFAULT_RESERVE_MAX ((int64_t)(5 * GIB))

/* Beyond any disk, and far from overflowing in a sum. */
#define BYTES_MAX ((int64_t)1 << 58)

int space_parse_limits(struct slice text, struct space_limits *limits)
{
    struct space_limits parsed;
    struct slice first;

    if (!slice_split(&text, ',', &first) || slice_to_int(first, 0, INT64_MAX, &parsed.limit) < 0 ||
        slice_to_int(text, DISK_RESERVE_BY_SIZE, INT64_MAX, &parsed.reserve) < 0)
        return -EINVAL;
    *limits = (struct space_limits){MIN(parsed.limit, BYTES_MAX), MIN(parsed.reserve, BYTES_MAX)};
    return 0;
}

static int64_t bytes_of(uint64_t count, double each)
{
    return (int64_t)MIN((double)count * each, (double)BYTES_MAX);
}

static void count_inodes(const struct statfs *fs, struct space *space)
{
    double share = (double)space->size / (double)fs->f_files;

    space->level -= bytes_of(fs->f_files - fs->f_ffree, SPACE_OF_INODE);
    if (bytes_of(fs->f_ffree, share) >= space->free)
        return;
    space->free = bytes_of(fs->f_ffree, share);
    space->weight = MAX((int64_t)share / SPACE_OF_INODE, 1);
}

struct space space_of(const struct statfs *fs, int64_t reserve)
{
    struct space space = {.size = bytes_of(fs->f_blocks, (double)fs->f_frsize), .weight = 1};

    space.reserve = reserve == DISK_RESERVE_BY_SIZE
                        ? MIN(space.size / DEFAULT_RESERVE_SHARE, DEFAULT_RESERVE_MAX)
                        : reserve;
    space.free = space.level = bytes_of(fs->f_bavail, (double)fs->f_frsize);

    /* Some file systems have no fixed number of inodes, and some no size. */
    if (fs->f_files > 0 && fs->f_files >= fs->f_ffree)
        count_inodes(fs, &space);
    if (space.size == 0)
        space.free = BYTES_MAX;
    return space;
}

int space_read(int fd, int64_t reserve, struct space *space)
{
    struct statfs fs;

    if (fstatfs(fd, &fs) < 0)
        return -errno;
    if ((uint32_t)fs.f_type == BTRFS_SUPER_MAGIC)
        fs.f_bavail -= MIN(btrfs_uncommitted(fd) / (uint64_t)fs.f_frsize, fs.f_bavail);
    *space = space_of(&fs, reserve);
    return 0;
}
