#include "init/copier/content.h"

#include "init/copier/frames.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#define CREDIT_MAX ((int64_t)(16 * MIB))
#define COPY_STEP ((int64_t)(4 * MIB))

struct output {
    const struct file_entry *entry;
    int fd;
    struct room *room;
    int64_t end;     /* of what has been written */
    int64_t paid_to; /* the end of the last block that has been counted */
};

static int count(struct room *room, int64_t bytes, struct error *err)
{
    char limit[UNITS_TEXT_SIZE];

    room->used += bytes;
    frames_tell_progress(room->used);
    if (!room->limits.limit || room->used <= room->limits.limit)
        return 0;
    return error_set(
        err, EDQUOT,
        "it takes more than the %s that a workspace may; the owner can raise BERTH_DISK",
        units_format_size(room->limits.limit, limit));
}

int content_take_room(struct room *room, int64_t bytes, struct error *err)
{
    char reserve[UNITS_TEXT_SIZE];
    struct space space;

    if (bytes > room->credit) {
        int r = space_read(room->disk, room->limits.reserve, &space);
        if (r < 0)
            return error_sys(err, r, "cannot tell how much room the disk has");
        room->credit = MIN((space.free - space.reserve) / space.weight, CREDIT_MAX);
        if (bytes > room->credit)
            return error_set(err, ENOSPC,
                             "it does not fit on the disk, of which Berth keeps %s free; the owner "
                             "can make room, as with `berth workspace prune`, or lower "
                             "BERTH_DISK_RESERVE",
                             units_format_size(space.reserve, reserve));
    }
    room->credit -= bytes;
    return count(room, bytes, err);
}

static int fail(const struct output *out, int code, struct error *err)
{
    return error_sys(err, code, "cannot write " ENTRY_FORMAT, ENTRY_ARG(out->entry));
}

/* Whole blocks count, or single bytes far apart would fill the disk for nothing. */
static int claim(struct output *out, int64_t offset, int64_t len, struct error *err)
{
    if (offset < out->end || len > out->entry->size - offset)
        return fail(out, ERANGE, err);
    if (lseek(out->fd, offset, SEEK_SET) < 0)
        return fail(out, errno, err);

    int64_t from = MAX(offset - offset % SPACE_OF_INODE, out->paid_to);
    out->end = offset + len;
    out->paid_to = MAX(roundup(out->end, SPACE_OF_INODE), out->paid_to);
    return content_take_room(out->room, out->paid_to - from, err);
}

static int write_chunks(struct output *out, struct error *err)
{
    for (;;) {
        struct chunk chunk = {0};

        int r = out->entry->read(out->entry->context, &chunk, err);
        if (r < 0 || !chunk.data.len ||
            (r = claim(out, chunk.offset, (int64_t)chunk.data.len, err)) < 0)
            return r;
        if ((r = fd_write_all(out->fd, chunk.data)) < 0)
            return fail(out, r, err);
    }
}

/* Before Linux 5.18, only copy_file_range shares blocks between two mounts. */
static int copy_range(const struct output *out, off_t offset, off_t end, struct error *err)
{
    static char data[ENTRY_CHUNK_MAX];
    ssize_t n = 1;

    while (n > 0 && offset < end)
        n = copy_file_range(out->entry->fd, &offset, out->fd, NULL, (size_t)(end - offset), 0);
    for (; n != 0 && offset < end; offset += n) {
        n = pread(out->entry->fd, data, MIN(sizeof(data), (size_t)(end - offset)), offset);

        int r = n < 0 ? -errno : fd_write_all(out->fd, SLICE(data, (size_t)n));
        if (r < 0)
            return fail(out, r, err);
    }
    return 0;
}

static int copy_extents(struct output *out, struct error *err)
{
    int r = 0;

    for (int64_t start, end = 0; r == 0 && entry_next_extent(out->entry, &start, &end);)
        for (; r == 0 && start < end; start += COPY_STEP) {
            int64_t len = MIN(end - start, COPY_STEP);

            r = claim(out, start, len, err) ?: copy_range(out, start, start + len, err);
        }
    return r;
}

int content_write(const struct file_entry *entry, int fd, struct room *room, struct error *err)
{
    struct output out = {entry, fd, room, .paid_to = SPACE_OF_INODE};
    struct stat st;

    /* Shared blocks take nothing from the disk, but are the workspace's all the same. */
    if (entry->fd >= 0 && entry->size && ioctl(fd, FICLONE, entry->fd) == 0)
        return fstat(fd, &st) < 0
                   ? fail(&out, errno, err)
                   : count(room, MAX(st.st_blocks * S_BLKSIZE - SPACE_OF_INODE, 0), err);

    if (entry->size > INT64_MAX - COPY_STEP)
        return fail(&out, EFBIG, err);
    int r = entry->fd >= 0 ? copy_extents(&out, err) : write_chunks(&out, err);
    if (r == 0 && out.end < entry->size && ftruncate(fd, entry->size) < 0)
        return fail(&out, errno, err);
    return r;
}
