#include "agent/checkpoints/watches.h"

#include "agent/settings.h"
#include "lib/base/fs.h"
#include "lib/linux/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define EVENTS                                                                                     \
    (IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_EXCL_UNLINK)
#define READ_SIZE (4 * KIB)
#define READS_MAX 4096 /* more than empty any queue, but end under a writer that never rests */
#define WATCHES_MAX 250000
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

struct watch {
    int descriptor;
    uint32_t listing; /* the last that came by */
    size_t path_len;
    char *path; /* NULL once it has ended */
};

struct suspects watches_suspects;
int64_t watches_first_event_ms, watches_last_event_ms;

static int inotify = -1, mountinfo = -1;
static struct buf mounts; /* the lines about those in the workspace */

/* By descriptor, which the kernel hands out in rising order. */
static struct watch *watches;
static size_t count, capacity, ended, allowed;
static uint32_t listing;
static bool folder_has_moved;

static uint32_t file_events; /* since the last listing */
static bool write_may_be_hidden;

static void suspect_everything(void)
{
    suspects_free(&watches_suspects);
    suspects_add(&watches_suspects, SLICE_NONE, false);
    folder_has_moved = true;
}

/* A network's file system, or a virtual machine's share, does not tell of others' changes. */
static bool sends_events(void)
{
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                     TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                     ZFS_MAGIC,        BCACHEFS_MAGIC};
    struct statfs fs;

    for (size_t i = 0; i < ARRAY_SIZE(local) && statfs(settings.workspace_dir, &fs) == 0; i++)
        if ((uint32_t)fs.f_type == local[i])
            return true;
    return false;
}

/* The user's own programs need watches too, so half of the limit is left to them. */
static size_t count_allowed(void)
{
    static const char *const limits[] = {"/proc/sys/fs/inotify/max_user_watches",
                                         "/proc/sys/user/max_inotify_watches"};
    int64_t least = WATCHES_MAX, limit;

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        AUTO_BUF struct buf text = {0};

        if (fs_read(limits[i], &text, IGNORE_ERROR) == 0 &&
            slice_to_int(slice_trim(buf_slice(&text)), 0, INT64_MAX, &limit) == 0)
            least = MIN(least, limit / 2);
    }
    return (size_t)least;
}

/* Returns whether those in the workspace have changed. */
static bool read_mounts(void)
{
    AUTO_BUF struct buf table = {0}, before = TAKE_VALUE(mounts, (struct buf){0});
    struct procfs_mount mount;

    lseek(mountinfo, 0, SEEK_SET);
    fd_read_all(mountinfo, &table);
    for (struct slice rest = buf_slice(&table); procfs_next_mount(&rest, &mount);)
        if (slice_eat(&mount.point, settings.workspace_dir) &&
            (!mount.point.len || mount.point.data[0] == '/'))
            buf_append(&mounts, mount.line);
    return !slice_equal(buf_slice(&before), buf_slice(&mounts));
}

int watches_start(void)
{
    inotify = sends_events() ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    mountinfo = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    allowed = count_allowed();
    read_mounts();
    suspect_everything();
    return inotify;
}

void watches_stop(void)
{
    for (size_t i = 0; i < count; i++)
        free(watches[i].path);
    free(TAKE_PTR(watches));
    count = capacity = ended = 0;
    watches_first_event_ms = watches_last_event_ms = 0;
    suspects_free(&watches_suspects);
    buf_free(&mounts);
    fd_close(&inotify);
    fd_close(&mountinfo);
}

/* Where the watch is, or belongs. */
static size_t place_of(int descriptor)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (watches[middle].descriptor < descriptor)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct watch *find(int descriptor)
{
    size_t place = place_of(descriptor);

    return place < count && watches[place].descriptor == descriptor && watches[place].path
               ? &watches[place]
               : NULL;
}

static void forget(struct watch *watch)
{
    free(TAKE_PTR(watch->path));
    ended++;
}

static void close_gaps(void)
{
    size_t kept = 0;

    if (!watches || ended <= count / 2)
        return;
    for (size_t i = 0; i < count; i++)
        if (watches[i].path)
            watches[kept++] = watches[i];
    count = kept;
    ended = 0;
    watches = xreallocarray(watches, capacity = kept + 1, sizeof(*watches));
}

/*
 * The path of a watch is stale once a folder above it has moved. But both names of that folder are
 * suspects then, and listing the new one corrects it.
 */
static void take_event(const struct inotify_event *event, struct buf *path)
{
    struct watch *watch = find(event->wd);

    if (event->mask & IN_Q_OVERFLOW || (watch && event->mask & IN_IGNORED && !watch->path_len))
        suspect_everything();
    if (watch && event->mask & IN_IGNORED)
        forget(watch);
    if (!watch || !event->len)
        return;

    buf_clear(path);
    buf_append(path, SLICE(watch->path, watch->path_len));
    checkpoint_path_append(path, slice_of(event->name));
    suspects_add(&watches_suspects, buf_slice(path), event->mask & IN_CLOSE_WRITE);
    folder_has_moved |= event->mask & IN_ISDIR && event->mask & IN_MOVED_FROM;
    if (event->mask & IN_ISDIR)
        return;
    write_may_be_hidden |= event->mask & IN_DELETE && file_events & IN_CREATE &&
                           file_events & (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE);
    file_events |= event->mask;
}

static void read_events(void)
{
    _Alignas(struct inotify_event) char events[READ_SIZE];
    AUTO_BUF struct buf path = {0};
    int reads = 0;

    for (ssize_t len; reads < READS_MAX && (len = read(inotify, events, sizeof(events))) > 0;
         reads++) {
        for (size_t at = 0; at < (size_t)len;) {
            const struct inotify_event *event = (const void *)(events + at);

            take_event(event, &path);
            at += sizeof(*event) + event->len;
        }
    }
    if (reads == READS_MAX)
        suspect_everything();
    close_gaps();
}

void watches_drain(void)
{
    struct pollfd ready[] = {{inotify, POLLIN, 0}, {mountinfo, POLLPRI, 0}};

    if (poll(ready, ARRAY_SIZE(ready), 0) <= 0)
        return;
    if (ready[1].revents && read_mounts())
        suspect_everything();
    if (!ready[0].revents)
        return;
    read_events();
    if (watches_suspects.records.len) {
        watches_last_event_ms = now_ms();
        watches_first_event_ms = watches_first_event_ms ?: watches_last_event_ms;
    }
}

void watches_suspect_hidden_writes(void)
{
    if (write_may_be_hidden)
        suspects_add(&watches_suspects, SLICE_NONE, false);
    write_may_be_hidden = false;
}

struct suspects watches_take(void)
{
    listing++;
    file_events = 0;
    watches_first_event_ms = watches_last_event_ms = 0;
    suspects_tidy(&watches_suspects);
    return TAKE_VALUE(watches_suspects, (struct suspects){0});
}

static struct watch *insert(int descriptor)
{
    size_t place = place_of(descriptor);

    if (count == capacity)
        watches = xreallocarray(watches, capacity += capacity / 2 + 1, sizeof(*watches));
    memmove(&watches[place + 1], &watches[place], (count++ - place) * sizeof(*watches));
    watches[place] = (struct watch){.descriptor = descriptor};
    return &watches[place];
}

bool watches_add(int folder, struct slice path)
{
    char name[sizeof("/proc/self/fd/-2147483648")];

    snprintf(name, sizeof(name), "/proc/self/fd/%d", folder);
    int descriptor = inotify < 0 ? -1 : inotify_add_watch(inotify, name, EVENTS);
    struct watch *watch = find(descriptor);
    if (descriptor < 0 || (!watch && count - ended >= allowed)) {
        if (descriptor >= 0)
            inotify_rm_watch(inotify, descriptor);
        suspects_add(&watches_suspects, path, false);
        return false;
    }

    watch = watch ?: insert(descriptor);
    watch->listing = listing;
    watch->path_len = path.len;
    watch->path = xreallocarray(watch->path, path.len + 1, 1);
    if (path.len)
        memcpy(watch->path, path.data, path.len);
    return true;
}

static int compare_to_scope(const void *path, const void *scope)
{
    struct slice a = *(const struct slice *)path, b = *(const struct slice *)scope;

    return checkpoint_path_is_within(a, b) ? 0 : checkpoint_path_compare(a, b);
}

void watches_end_listing(const struct suspects *listed)
{
    AUTO_BUF struct buf scopes = {0};
    struct slice path;
    bool written;

    if (!folder_has_moved)
        return;
    for (struct slice rest = buf_slice(&listed->records); suspects_next(&rest, &path, &written);)
        buf_append(&scopes, SLICE(&path, sizeof(path)));
    if (!scopes.data)
        return;

    folder_has_moved = watches_suspects.records.len; /* one may have moved meanwhile */
    for (struct watch *watch = watches; watch && watch < watches + count; watch++) {
        path = SLICE(watch->path, watch->path_len);
        if (watch->path && watch->listing != listing &&
            bsearch(&path, scopes.data, scopes.len / sizeof(path), sizeof(path),
                    compare_to_scope)) {
            inotify_rm_watch(inotify, watch->descriptor);
            forget(watch);
        }
    }
    close_gaps();
}
