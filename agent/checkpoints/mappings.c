#include "agent/checkpoints/mappings.h"

#include "agent/exec/standby.h"
#include "agent/settings.h"
#include "lib/base/fs.h"
#include "lib/linux/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define MAPPED_MAX 4096
#define NAMES_SIZE (4 * KIB)
#define MAPS_LINE_MAX 512

struct seen_process {
    pid_t pid;
    bool has_mappings;
    int64_t cpu_time;
};

struct mapped_file {
    int64_t inode;
    bool suspect;
};

static int proc = -1;
static dev_t device;
static struct buf processes; /* in rising order, as /proc lists them */
static struct buf files;     /* since the last time that none was mapped */

#define FOR_EACH_FILE(file)                                                                        \
    for (struct mapped_file * (file) = (void *)files.data;                                         \
         (file) && (char *)(file) < files.data + files.len; (file)++)

/* Maps name a mount's device. On btrfs, stat gives each subvolume another. */
static dev_t find_device(void)
{
    AUTO_BUF struct buf mounts = {0};
    struct procfs_mount mount;
    struct statx st = {0};

    statx(AT_FDCWD, settings.workspace_dir, 0, STATX_MNT_ID, &st);
    fs_read("/proc/self/mountinfo", &mounts, IGNORE_ERROR);
    for (struct slice rest = buf_slice(&mounts); procfs_next_mount(&rest, &mount);)
        if (st.stx_mask & STATX_MNT_ID && (uint64_t)mount.id == st.stx_mnt_id)
            return mount.device;
    return makedev(st.stx_dev_major, st.stx_dev_minor);
}

void mappings_start(void)
{
    device = find_device();
    files = BUF_LIMITED(MAPPED_MAX * sizeof(struct mapped_file));
    proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void mappings_stop(void)
{
    buf_free(&processes);
    buf_free(&files);
    fd_close(&proc);
}

static struct mapped_file *find(int64_t inode)
{
    FOR_EACH_FILE(file)
    if (file->inode == inode)
        return file;
    return NULL;
}

/* A nested container has other paths for the same files, and some file systems other devices. */
bool mappings_add(struct slice mapping)
{
    char line[MAPS_LINE_MAX];
    unsigned major, minor;
    uint64_t inode;
    int path = 0;

    slice_copy(slice_head(mapping, sizeof(line) - 1), line, sizeof(line));
    const char *access = strchr(line, ' ');
    if (!access || strnlen(access, 5) < 5 || access[2] != 'w' || access[4] != 's' ||
        sscanf(access, "%*s %*s %x:%x %" SCNu64 " %n", &major, &minor, &inode, &path) != 3 ||
        slice_ends_with(mapping, " (deleted)") ||
        (makedev(major, minor) != device && !skip_folder(access + path, settings.workspace_dir)))
        return false;

    struct mapped_file fresh = {(int64_t)inode, true}, *known = find(fresh.inode);
    if (known)
        *known = fresh;
    else
        buf_append(&files, SLICE(&fresh, sizeof(fresh)));
    return true;
}

static bool read_maps(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("%d/maps", pid);
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    AUTO_BUF struct buf maps = {0};
    struct slice line;
    bool any = false;

    fd_read_all(fd, &maps);
    for (struct slice rest = buf_slice(&maps); slice_split(&rest, '\n', &line);)
        any |= mappings_add(line);
    return any;
}

/* Moves *before, the last look's list, on to this process. Returns whether it has mappings. */
static bool look_at(pid_t pid, struct slice *before)
{
    struct seen_process now = {.pid = pid, .cpu_time = procfs_cpu_time(pid)}, then = {0};

    for (; before->len; *before = slice_skip(*before, sizeof(then))) {
        memcpy(&then, before->data, sizeof(then));
        if (then.pid >= pid)
            break;
    }
    bool has_run = then.pid != pid || then.cpu_time != now.cpu_time;
    now.has_mappings = has_run ? read_maps(pid) : then.has_mappings;
    buf_append(&processes, SLICE(&now, sizeof(now)));
    return now.has_mappings;
}

bool mappings_look(void)
{
    AUTO_BUF struct buf earlier = TAKE_VALUE(processes, (struct buf){0});
    _Alignas(struct dirent64) char names[NAMES_SIZE];
    struct slice before = buf_slice(&earlier);
    pid_t self = getpid();
    bool any_mapped = false, any_suspect = false;

    lseek(proc, 0, SEEK_SET);
    for (ssize_t len; (len = getdents64(proc, names, sizeof(names))) > 0;) {
        for (size_t at = 0; at < (size_t)len;) {
            const struct dirent64 *entry = (const void *)(names + at);
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

            if (pid > 1 && pid != self && !standby_is(pid))
                any_mapped |= look_at(pid, &before);
            at += entry->d_reclen;
        }
    }
    FOR_EACH_FILE(file)
    any_suspect |= file->suspect;
    if (!any_mapped && !any_suspect)
        buf_free(&files);
    return any_suspect;
}

void mappings_take(struct buf *frames)
{
    FOR_EACH_FILE(file)
    if (TAKE_VALUE(file->suspect, false))
        frame_put_number(frames, FRAME_MAPPED, file->inode);
}

void mappings_suspect_all(void)
{
    FOR_EACH_FILE(file)
    file->suspect = true;
}

bool mappings_include(int64_t inode)
{
    return find(inode);
}
