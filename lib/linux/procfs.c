#include "lib/linux/procfs.h"

#include "lib/base/fs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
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

/* The command's name, in parentheses, may hold anything. */
bool procfs_parse_stat(struct slice text, struct procfs_stat *stat)
{
    const char *name_end = text.len ? memrchr(text.data, ')', text.len) : NULL;
    struct slice fields[FIELDS_USED];
    int64_t parent, session, started;

    if (!name_end)
        return false;
    text = slice_skip(text, (size_t)(name_end - text.data) + strlen(") "));
    for (int i = 0; i < FIELDS_USED; i++)
        if (!slice_split(&text, ' ', &fields[i]))
            return false;
    if (!fields[FIELD_STATE].len || slice_to_int(fields[FIELD_PARENT], 0, INT32_MAX, &parent) < 0 ||
        slice_to_int(fields[FIELD_SESSION], -1, INT32_MAX, &session) < 0 ||
        slice_to_int(fields[FIELD_STARTED], 0, INT64_MAX, &started) < 0)
        return false;
    *stat = (struct procfs_stat){
        .state = fields[FIELD_STATE].data[0],
        .parent = (pid_t)parent,
        .session = (pid_t)session,
        .started = (uint64_t)started,
    };
    return true;
}

bool procfs_stat(pid_t pid, struct procfs_stat *stat)
{
    AUTO_BUF struct buf text = {0};

    if (!procfs_parse_stat(slice_of(procfs_read(pid, "stat", &text)), stat))
        return false;
    stat->pid = pid;
    return true;
}

static bool take_number(struct slice *rest, char separator, int64_t *number)
{
    struct slice field;

    return slice_split(rest, separator, &field) && slice_to_int(field, 0, UINT32_MAX, number) == 0;
}

/* A line begins "ID PARENT MAJOR:MINOR ROOT POINT". */
bool procfs_next_mount(struct slice *rest, struct procfs_mount *mount)
{
    while (slice_split(rest, '\n', &mount->line)) {
        struct slice fields = mount->line, unused;
        int64_t major, minor;

        if (take_number(&fields, ' ', &mount->id) && slice_split(&fields, ' ', &unused) &&
            take_number(&fields, ':', &major) && take_number(&fields, ' ', &minor) &&
            slice_split(&fields, ' ', &unused) && slice_split(&fields, ' ', &mount->point)) {
            mount->device = makedev((unsigned)major, (unsigned)minor);
            return true;
        }
    }
    return false;
}

/* A line is "ID:CONTROLLERS:PATH". */
bool procfs_next_cgroup(struct slice *rest, struct slice *controllers, struct slice *path)
{
    while (slice_split(rest, '\n', path))
        if (take_number(path, ':', &(int64_t){0}) && slice_split(path, ':', controllers))
            return true;
    return false;
}

int64_t procfs_number(struct slice text, const char *key, int64_t otherwise)
{
    struct slice line;
    int64_t value;

    while (slice_split(&text, '\n', &line))
        if ((!key || (slice_eat(&line, key) && slice_eat(&line, " "))) &&
            slice_to_int(line, 0, INT64_MAX, &value) == 0)
            return value;
    return otherwise;
}

struct slice procfs_variable(struct slice variables, const char *name)
{
    struct slice variable;

    while (slice_split(&variables, '\0', &variable))
        if (slice_eat(&variable, name) && slice_eat(&variable, "="))
            return variable;
    return SLICE_NONE;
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
