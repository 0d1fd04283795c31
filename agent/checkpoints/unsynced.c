#include "agent/checkpoints/unsynced.h"

#include "lib/io/fiber.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool has_room(struct unsynced *unsynced)
{
    unsynced->has_more |= unsynced->count == UNSYNCED_MAX;
    return !unsynced->has_more;
}

static void keep(struct unsynced *unsynced, int fd)
{
    if (fd < 0)
        unsynced->has_more = true;
    else
        unsynced->fds[unsynced->count++] = fd;
}

void unsynced_add_file(struct unsynced *unsynced, int fd)
{
    if (has_room(unsynced))
        keep(unsynced, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void unsynced_add_folder(struct unsynced *unsynced, int folder)
{
    struct stat st;

    if (has_room(unsynced) && fstat(folder, &st) == 0 &&
        TAKE_VALUE(unsynced->last_folder, st.st_ino) != st.st_ino)
        keep(unsynced, openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int flush(void *argument, UNUSED struct error *err)
{
    const struct unsynced *unsynced = argument;

    if (unsynced->has_more)
        return syncfs(unsynced->fds[0]) < 0 ? -errno : 0;

    /* With all of them under way, they share one commit of the file system's journal. */
    for (size_t i = 0; i < unsynced->count; i++)
        sync_file_range(unsynced->fds[i], 0, 0, SYNC_FILE_RANGE_WRITE);
    for (size_t i = 0; i < unsynced->count; i++)
        if (fsync(unsynced->fds[i]) < 0 && errno != EINVAL)
            return -errno;
    return 0;
}

int unsynced_flush(struct unsynced *unsynced)
{
    return unsynced->count ? fiber_offload(flush, unsynced, IGNORE_ERROR) : 0;
}

void unsynced_release(struct unsynced *unsynced)
{
    while (unsynced->count)
        close(unsynced->fds[--unsynced->count]);
}
