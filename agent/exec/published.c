#include "agent/exec/published.h"

#include "agent/exec/listening.h"
#include "lib/linux/cgroup.h"
#include "lib/linux/procfs.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/stat.h>

#define PROCESSES_MAX 4096
#define COMMAND_LINE_MAX (4 * KIB)
#define ROUTES_MAX (256 * KIB)

/* Where a proxy leads. */
struct target {
    char address[INET_ADDRSTRLEN];
    uint16_t port;
};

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

static bool is_proxy_of(pid_t pid, uint16_t port, struct target *target)
{
    AUTO_BUF struct buf text = BUF_LIMITED(COMMAND_LINE_MAX);
    const char *program = procfs_read(pid, "cmdline", &text);
    struct slice line = buf_slice(&text), address = option(line, "-container-ip");

    if (!program || !streq(basename(program), "docker-proxy") ||
        !slice_is(option(line, "-proto"), "tcp") || port_option(line, "-host-port") != port)
        return false;
    target->port = port_option(line, "-container-port");
    return slice_copy(address, target->address, sizeof(target->address)) &&
           inet_pton(AF_INET, target->address, &(struct in_addr){0}) == 1;
}

static bool has_address(pid_t pid, const char *address)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ROUTES_MAX);
    AUTO_FREE char *leaf = xasprintf("|-- %s\n", address);
    const char *routes = procfs_read(pid, "net/fib_trie", &text);

    return routes && strstr(routes, leaf);
}

/* A container's processes are listed together, and one of them speaks for its network. */
static bool enters_other_network(pid_t pid, ino_t *network)
{
    char path[sizeof("/proc/2147483647/ns/net")];
    struct stat st;

    snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
    return stat(path, &st) == 0 && TAKE_VALUE(*network, st.st_ino) != st.st_ino;
}

bool published_is_hollow(uint16_t port)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, PROCESSES_MAX, sizeof(*pids));
    int count = cgroup_members(CGROUP_DOCKER, pids, PROCESSES_MAX);
    bool is_published = false;
    struct target target;
    ino_t network = 0;

    if (count > PROCESSES_MAX)
        return false;
    for (int i = 0; i < count && !is_published; i++)
        is_published = is_proxy_of(pids[i], port, &target);
    for (int i = 0; i < count && is_published; i++)
        if (enters_other_network(pids[i], &network) && has_address(pids[i], target.address) &&
            listening_beside(pids[i], target.port))
            return false;
    return is_published;
}
