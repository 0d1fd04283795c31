#include "agent/exec/port_watch.h"

#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/exec/table.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"
#include "lib/base/util.h"
#include "lib/linux/cgroup.h"
#include "lib/linux/procfs.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define PROCESSES_MAX 32768
#define COMMAND_SHOWN_MAX 200

#define DOCKER_PROCESSES_MAX 4096
#define COMMAND_LINE_MAX (4 * KIB)
#define ROUTES_MAX (256 * KIB)

void port_watch_free(struct port_watch *watch)
{
    buf_free(&watch->older);
    watch->port = 0;
}

void port_watch_copy(struct port_watch *to, const struct port_watch *from)
{
    port_watch_free(to);
    to->port = from->port;
    buf_append(&to->older, buf_slice(&from->older));
}

void port_watch_begin(struct port_watch *watch, uint16_t port)
{
    port_watch_free(watch);
    if (port)
        *watch = (struct port_watch){port, listening_list(getpid(), port, NULL)};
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
static struct procfs_stat find_holder(const char *socket)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, PROCESSES_MAX, sizeof(*pids));
    size_t count = procfs_list("/proc", pids, PROCESSES_MAX);
    struct procfs_stat oldest = {.started = UINT64_MAX}, process;

    for (size_t i = 0; i < count; i++)
        if (procfs_stat(pids[i], &process) && process.started < oldest.started &&
            has_open(process.pid, socket))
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
    AUTO_BUF struct buf present = listening_list(getpid(), port, NULL);

    port_watch_free(watch);
    watch->port = port;
    for (struct slice rest = buf_slice(&present), socket;
         job->is_process && slice_split(&rest, '\0', &socket);) {
        struct procfs_stat holder = find_holder(socket.data);

        if (holder.started < start_in_ticks(job) && !process_has_member(job, holder.pid))
            buf_add_string(&watch->older, socket);
    }
}

static struct slice option(struct slice command_line, const char *name)
{
    struct slice word, value = SLICE_NONE;

    while (!value.data && slice_split(&command_line, '\0', &word))
        if (slice_is(word, name))
            slice_split(&command_line, '\0', &value);
    return value;
}

static uint16_t port_option(struct slice command_line, const char *name)
{
    int64_t port = 0;

    slice_to_int(option(command_line, name), 1, UINT16_MAX, &port);
    return (uint16_t)port;
}

bool port_watch_parse_proxy(struct slice line, uint16_t port, struct proxy_target *target)
{
    const char *program = slice_next_string(&line);
    struct slice address = option(line, "-container-ip");

    if (!program || !streq(basename(program), "docker-proxy") ||
        !slice_is(option(line, "-proto"), "tcp") || port_option(line, "-host-port") != port)
        return false;
    target->port = port_option(line, "-container-port");
    return slice_copy(address, target->address, sizeof(target->address)) &&
           inet_pton(AF_INET, target->address, &(struct in_addr){0}) == 1;
}

static bool is_proxy_of(pid_t pid, uint16_t port, struct proxy_target *target)
{
    AUTO_BUF struct buf line = BUF_LIMITED(COMMAND_LINE_MAX);

    return procfs_read(pid, "cmdline", &line) &&
           port_watch_parse_proxy(buf_slice(&line), port, target);
}

static bool serves(pid_t pid, const struct proxy_target *target)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ROUTES_MAX), sockets = {0};
    AUTO_FREE char *leaf = xasprintf("|-- %s\n", target->address);
    const char *routes = procfs_read(pid, "net/fib_trie", &text);

    if (routes && strstr(routes, leaf))
        sockets = listening_list(pid, target->port, NULL);
    return sockets.len;
}

/* A container's processes are listed together, and one of them speaks for its network. */
static bool enters_other_network(pid_t pid, ino_t *network)
{
    char path[sizeof("/proc/2147483647/ns/net")];
    struct stat st;

    snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
    return stat(path, &st) == 0 && TAKE_VALUE(*network, st.st_ino) != st.st_ino;
}

/*
 * Docker's proxy listens on a published port from the moment that the container is made, and hangs
 * up on every client until the server inside listens too. No connection is made to find that out.
 */
static bool is_only_published(uint16_t port)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, DOCKER_PROCESSES_MAX, sizeof(*pids));
    int count = cgroup_members(CGROUP_DOCKER, pids, DOCKER_PROCESSES_MAX);
    bool is_published = false;
    struct proxy_target target;
    ino_t network = 0;

    if (count > DOCKER_PROCESSES_MAX)
        return false;
    for (int i = 0; i < count && !is_published; i++)
        is_published = is_proxy_of(pids[i], port, &target);
    for (int i = 0; i < count && is_published; i++)
        if (enters_other_network(pids[i], &network) && serves(pids[i], &target))
            return false;
    return is_published;
}

/* The first of the sockets that is older, or the first that is not; or NULL. */
static const char *find_socket(const struct port_watch *watch, const struct buf *sockets,
                               bool older)
{
    for (struct slice rest = buf_slice(sockets), socket; slice_split(&rest, '\0', &socket);)
        if (slice_contains(buf_slice(&watch->older), socket.data) == older)
            return socket.data;
    return NULL;
}

enum port_state port_watch_state(const struct port_watch *watch)
{
    AUTO_BUF struct buf present = listening_list(getpid(), watch->port, NULL);

    if (find_socket(watch, &present, false))
        return is_only_published(watch->port) ? PORT_PUBLISHED : PORT_OPEN;
    return present.len ? PORT_TAKEN : PORT_CLOSED;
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
        if ((job->running || job->has_leftovers) && process_has_member(job, pid))
            break;
    if (job)
        buf_printf(out, " of job %s", job_id(job, id));
}

void port_watch_describe(const struct port_watch *watch, cJSON *reply)
{
    if (!watch->older.len)
        return;
    AUTO_BUF struct buf present = listening_list(getpid(), watch->port, NULL), name = {0};
    const char *socket = find_socket(watch, &present, true);
    if (!socket)
        return;

    pid_t holder = find_holder(socket).pid;
    if (holder)
        name_process(&name, holder);
    report_add_note(reply,
                    "An older listener on port %d does not count: %s. To replace it, stop it "
                    "first; or use another port.",
                    watch->port,
                    holder ? buf_string(&name) : "its process cannot be seen from here");
}
