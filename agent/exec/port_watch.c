#include "agent/exec/port_watch.h"

#include "agent/exec/process.h"
#include "agent/exec/published.h"
#include "agent/exec/report.h"
#include "agent/exec/table.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"
#include "lib/linux/procfs.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define PROCESSES_MAX 32768
#define COMMAND_SHOWN_MAX 200

void port_watch_free(struct port_watch *watch)
{
    listeners_free(&watch->older);
    watch->port = 0;
}

void port_watch_copy(struct port_watch *to, const struct port_watch *from)
{
    port_watch_free(to);
    to->port = from->port;
    for (size_t i = 0; i < from->older.count; i++)
        listeners_add(&to->older, &from->older.items[i]);
}

void port_watch_begin(struct port_watch *watch, uint16_t port)
{
    port_watch_free(watch);
    if (port)
        *watch = (struct port_watch){port, listening_list(port)};
}

static bool has_open(pid_t pid, const char *target)
{
    AUTO_FREE char *folder = xasprintf("/proc/%d/fd", pid);
    AUTO(closedir) DIR *entries = opendir(folder);
    char link[64];

    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        ssize_t len = readlinkat(dirfd(entries), entry->d_name, link, sizeof(link));

        if (len > 0 && slice_is(SLICE(link, (size_t)len), target))
            return true;
    }
    return false;
}

/* The oldest process that has the socket open. Its pid is 0 if none can be seen. */
static struct procfs_stat find_holder(const struct listener *listener)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, PROCESSES_MAX, sizeof(*pids));
    AUTO_FREE char *target = xasprintf("socket:[%" PRIu64 "]", listener->inode);
    size_t count = procfs_list("/proc", pids, PROCESSES_MAX);
    struct procfs_stat oldest = {.started = UINT64_MAX}, process;

    for (size_t i = 0; i < count; i++)
        if (procfs_stat(pids[i], &process) && process.started < oldest.started &&
            has_open(process.pid, target))
            oldest = process;
    return oldest;
}

/* When the job began, by the clock that /proc gives a process's start in. */
static uint64_t start_in_ticks(const struct job *job)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    int64_t ms = now.tv_sec * 1000 + now.tv_nsec / 1000000 - (now_ms() - job->started_ms);
    return (uint64_t)(MAX(ms - 1, 0) * sysconf(_SC_CLK_TCK) / 1000);
}

/* The work of a job with no process of its own, such as a snippet, is done by an older one. */
void port_watch_begin_late(struct port_watch *watch, uint16_t port, const struct job *job)
{
    AUTO_LISTENERS struct listeners present = listening_list(port);

    port_watch_free(watch);
    watch->port = port;
    for (size_t i = 0; i < present.count && job->process; i++) {
        struct procfs_stat holder = find_holder(&present.items[i]);

        if (holder.started < start_in_ticks(job) && !process_has_member(job, holder.pid))
            listeners_add(&watch->older, &present.items[i]);
    }
}

enum port_state port_watch_state(const struct port_watch *watch)
{
    AUTO_LISTENERS struct listeners present = listening_list(watch->port);

    for (size_t i = 0; i < present.count; i++)
        if (!listeners_have(&watch->older, present.items[i].inode))
            return published_is_hollow(watch->port) ? PORT_PUBLISHED : PORT_OPEN;
    return present.count ? PORT_TAKEN : PORT_CLOSED;
}

static void name_process(struct buf *out, pid_t pid)
{
    AUTO_BUF struct buf words = {0};
    char id[JOB_ID_SIZE];
    const struct job *job;

    procfs_read(pid, "cmdline", &words);
    for (size_t i = 0; i < words.len; i++)
        if (!words.data[i])
            words.data[i] = ' ';

    struct slice command = slice_trim(buf_slice(&words));
    buf_printf(out, "process %d (", pid);
    utf8_append_text(out, utf8_trim_end(slice_head(command, COMMAND_SHOWN_MAX)));
    buf_puts(out, command.len > COMMAND_SHOWN_MAX ? "...)" : ")");
    TAILQ_FOREACH(job, &table_jobs, link)
        if ((job->running || process_has_leftovers(job)) && process_has_member(job, pid))
            break;
    if (job)
        buf_printf(out, " of job %s", job_id(job, id));
}

static void note_older(const struct listener *listener, uint16_t port, cJSON *reply)
{
    pid_t holder = find_holder(listener).pid;
    AUTO_BUF struct buf name = {0};

    if (holder)
        name_process(&name, holder);
    report_add_note(reply,
                    "An older listener on port %d does not count: %s. To replace it, stop it "
                    "first; or use another port.",
                    port, holder ? buf_string(&name) : "its process cannot be seen from here");
}

void port_watch_describe(const struct port_watch *watch, cJSON *reply)
{
    if (!watch->older.count)
        return;

    AUTO_LISTENERS struct listeners present = listening_list(watch->port);
    for (size_t i = 0; i < present.count; i++)
        if (listeners_have(&watch->older, present.items[i].inode)) {
            note_older(&present.items[i], watch->port, reply);
            return;
        }
}
