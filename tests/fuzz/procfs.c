/* The files of /proc. Programs choose the names in them, of processes, mounts and cgroups. */
#include "lib/linux/procfs.h"
#include "agent/exec/port_watch.h"
#include "tests/fuzz/support/fuzz.h"

#include <sys/sysmacros.h>

#define PORT 0x1F90

static struct slice between(const char *before, struct slice input, const char *after)
{
    AUTO_BUF struct buf text = {0};

    buf_puts(&text, before);
    buf_append(&text, input);
    buf_puts(&text, after);
    return fuzz_copy(buf_slice(&text));
}

/* No name of a process changes what is read of it. */
static void check_stat(struct slice input)
{
    struct procfs_stat stat;

    if (procfs_parse_stat(input, &stat))
        ensure(stat.parent >= 0 && stat.state != ' ');
    ensure(procfs_parse_stat(
        between("9 (", input, ") S 7 8 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 0\n"), &stat));
    ensure(stat.state == 'S' && stat.parent == 7 && stat.session == 6 && stat.started == 555);
}

/* No line hides the next. */
static void check_mounts(struct slice input)
{
    struct procfs_mount mount, last = {0};

    for (struct slice rest = between("", input, "\n31 1 8:2 / /workspace rw\n");
         procfs_next_mount(&rest, &mount); last = mount) {
        ensure(strtoll(fuzz_string(mount.line), NULL, 10) == mount.id);
        ensure(!fuzz_has_any(mount.point, " \n") && !fuzz_has_any(mount.line, "\n"));
    }
    ensure(last.id == 31 && last.device == makedev(8, 2) && slice_is(last.point, "/workspace"));
}

/* A path may have colons of its own. */
static void check_cgroups(struct slice input)
{
    struct slice rest = input, controllers, path, name = fuzz_replace(input, "\n", "");

    while (procfs_next_cgroup(&rest, &controllers, &path))
        ensure(!fuzz_has_any(controllers, ":\n") && !fuzz_has_any(path, "\n"));
    rest = between("4:cpu,cpuacct:", name, "\n0::/\n");
    ensure(procfs_next_cgroup(&rest, &controllers, &path));
    ensure(slice_is(controllers, "cpu,cpuacct") && slice_equal(path, name));
    ensure(procfs_next_cgroup(&rest, &controllers, &path) && !controllers.len && !rest.len);
}

/* A key counts only whole, and at the start of its entry. */
static void check_keys(struct slice input)
{
    struct slice lines = between("\n", input, "");
    int64_t number = procfs_number(input, "write_bytes:", -1);
    struct slice value = procfs_variable(input, "HOME");

    ensure(number == -1 || (number >= 0 && slice_contains(lines, "\nwrite_bytes: ")));
    ensure(procfs_number(between("", input, "\nwrite_bytes: 7\n"), "write_bytes:", -1) ==
           (number < 0 ? 7 : number));
    ensure(procfs_number(input, NULL, -1) >= -1);
    if (!value.data)
        return;
    size_t start = (size_t)(value.data - input.data) - strlen("HOME=");
    ensure(slice_starts_with(slice_skip(input, start), "HOME=") &&
           (!start || !input.data[start - 1]));
    ensure(strlen(fuzz_string(slice_skip(input, start))) == strlen("HOME=") + value.len);
}

/* The first address is one to connect to, on the port that was asked for. */
static void check_listeners(struct slice input)
{
    struct slice text = between("sl local_address\n", input, ""), name;
    FILE *table = fmemopen((char *)text.data, text.len, "r");
    AUTO_BUF struct buf found = {0};
    struct net_address first = {0};
    struct sockaddr_in6 address;

    ensure(table);
    listening_read_table(table, PORT, &found, &first);
    fclose(table);
    memcpy(&address, &first.storage, sizeof(address));
    ensure(found.len ? ntohs(address.sin6_port) == PORT : !first.len);
    ensure(!found.len || first.len == (address.sin6_family == AF_INET ? sizeof(struct sockaddr_in)
                                                                      : sizeof(address)));
    for (struct slice rest = buf_slice(&found); slice_split(&rest, '\0', &name);)
        ensure(slice_eat(&name, "socket:[") && slice_ends_with(name, "]") &&
               !fuzz_has_any(name, " \n"));
}

/* Any process can call itself Docker's proxy, and the address is looked for in a table of routes.
 */
static void check_proxy(struct slice input)
{
    static const char start[] = "/bin/docker-proxy\0-proto\0tcp\0-host-port\0"
                                "8080\0"
                                "-container-ip\0"
                                "172.17.0.2\0-container-port\0"
                                "80";
    AUTO_BUF struct buf line = {0};
    struct proxy_target target;

    if (port_watch_parse_proxy(input, PORT, &target)) {
        ensure(*target.address && !target.address[strspn(target.address, "0123456789.")]);
        ensure(slice_contains(input, target.address) && slice_contains(input, "8080"));
        ensure(!port_watch_parse_proxy(input, PORT + 1, &target));
    }
    buf_append(&line, SLICE(start, sizeof(start)));
    buf_append(&line, input);
    ensure(port_watch_parse_proxy(fuzz_copy(buf_slice(&line)), PORT, &target));
    ensure(streq(target.address, "172.17.0.2") && target.port == 80);
}

void fuzz(struct slice input)
{
    check_stat(input);
    check_mounts(input);
    check_cgroups(input);
    check_keys(input);
    check_listeners(input);
    check_proxy(input);
}
