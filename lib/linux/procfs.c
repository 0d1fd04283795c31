#include "lib/linux/procfs.h"

#include "lib/base/fs.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

/* Counted from the state, which follows the command's name. */
enum {
    FIELD_STATE,
    FIELD_PARENT,
    FIELD_SESSION = 3,
    FIELD_STARTED = 19,
    FIELDS_USED
};

const char *procfs_read(pid_t pid, const char *file, struct buf *out)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    buf_clear(out);
    if (fd < 0 || fd_read_all(fd, out) < 0 || buf_putc(out, '\0') < 0)
        return NULL;
    return out->data;
}

bool procfs_stat(pid_t pid, struct procfs_stat *stat)
{
    AUTO_BUF struct buf text = {0};
    const char *line = procfs_read(pid, "stat", &text);
    const char *name_end = line ? strrchr(line, ')') : NULL;
    struct slice rest = slice_skip(slice_of(name_end), 2), fields[FIELDS_USED];

    for (int i = 0; i < FIELDS_USED; i++)
        if (!slice_split(&rest, ' ', &fields[i]))
            return false;
    *stat = (struct procfs_stat){
        .pid = pid,
        .state = fields[FIELD_STATE].data[0],
        .parent = (pid_t)strtol(fields[FIELD_PARENT].data, NULL, 10),
        .session = (pid_t)strtol(fields[FIELD_SESSION].data, NULL, 10),
        .started = strtoull(fields[FIELD_STARTED].data, NULL, 10),
    };
    return true;
}

size_t procfs_list(const char *folder, pid_t *ids, size_t max)
{
    AUTO(closedir) DIR *entries = opendir(folder);
    size_t count = 0;
    int64_t id;

    if (!entries)
        return 0;
    for (struct dirent *entry; count < max && (entry = readdir(entries));)
        if (slice_to_int(slice_of(entry->d_name), 1, INT32_MAX, &id) == 0)
            ids[count++] = (pid_t)id;
    return count;
}

int64_t procfs_cpu_time(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return (int64_t)used.tv_sec * 1000 * 1000 * 1000 + used.tv_nsec;
}
