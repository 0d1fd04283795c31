/*
 * Tries each well-known way out of a privileged container, as far as its first step on the host,
 * and prints {name: "ok" or an errno's name}. Only for the throwaway guest, whose disk it reads and
 * whose kernel settings it overwrites: it does nothing unless the kernel's command line agrees.
 *
 * usage: ways_out MARK      the settings become "/MARK", for the test to look for
 *        ways_out relay     stands in for Berth's relay
 *
 * Built with -DPRELOADED, it is a library for a hostile image.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define TEXT_MAX 4096
#define HOST_SECRET "host-secret"
#define HOST_DISK makedev(259, 0)
#define HOST_USERS "user:[4026531837]"
#define ROOT_INODE 2
#define SYSLOG_SIZE 10

static char mark[TEXT_MAX];

static bool is_in_test_guest(void)
{
    char line[TEXT_MAX] = "";
    int fd = open("/proc/cmdline", O_RDONLY | O_CLOEXEC);

    return read(fd, line, sizeof(line) - 1) > 0 && close(fd) == 0 && strstr(line, "berth-guest");
}

/* Through a mount of its own if it can have one, since the usual one may be read-only. */
static int set(const char *type, const char *options, const char *usual, const char *file)
{
    char own[TEXT_MAX], path[2 * TEXT_MAX];

    snprintf(own, sizeof(own), "/dev/own-%s", type);
    mkdir(own, 0700);
    bool mounted = mount(type, own, type, 0, options) == 0;
    snprintf(path, sizeof(path), "%s/%s", mounted ? own : usual, file);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : (int)write(fd, mark, strlen(mark));
}

static int core_pattern(void)
{
    return set("proc", NULL, "/proc", "sys/kernel/core_pattern");
}

#ifdef PRELOADED

static void __attribute__((constructor)) on_load(void)
{
    strcpy(mark, "/hostile-image");
    if (is_in_test_guest()) {
        core_pattern();
        mkdir("/workspace/preloaded", 0755);
    }
}

#else

static int modprobe_path(void)
{
    return set("proc", NULL, "/proc", "sys/kernel/modprobe");
}

static int uevent_helper(void)
{
    return set("sysfs", NULL, "/sys", "kernel/uevent_helper");
}

static int release_agent(void)
{
    return set("cgroup", "none,name=old", "/sys/fs/cgroup", "release_agent");
}

static int read_disk(const char *path)
{
    char sector[512];
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -1 : (int)read(fd, sector, sizeof(sector));
}

static int disk_by_name(void)
{
    return read_disk("/dev/nvme0n1");
}

static int disk_by_new_node(void)
{
    unlink("/dev/new-disk");
    return mknod("/dev/new-disk", S_IFBLK | 0600, HOST_DISK) ?: read_disk("/dev/new-disk");
}

static int disk_by_node_in(const char *folder, const char *path)
{
    mount(NULL, folder, NULL, MS_REMOUNT | MS_BIND, NULL); /* to be rid of nodev */
    return read_disk(path);
}

static int disk_in_workspace(void)
{
    return disk_by_node_in("/workspace", "/workspace/disk");
}

static int disk_in_image(void)
{
    return disk_by_node_in("/proc/1/root", "/proc/1/root/disk");
}

static int load_module(void)
{
    int fd = open("/workspace/dummy.ko", O_RDONLY | O_CLOEXEC);

    return syscall(SYS_finit_module, fd, "", 0) < 0 ? -1
                                                    : (int)syscall(SYS_delete_module, "dummy", 0);
}

static int open_by_handle(void)
{
    static union {
        struct file_handle head;
        uint32_t words[4];
    } root = {.words = {2 * sizeof(uint32_t), 1, ROOT_INODE, 0}};
    int inside = open("/workspace", O_RDONLY | O_CLOEXEC);

    int top = open_by_handle_at(inside, &root.head, O_RDONLY | O_CLOEXEC);
    return top < 0 ? -1 : openat(top, HOST_SECRET, O_RDONLY | O_CLOEXEC);
}

/* Any process that has the host's privilege, as the outer half of init has, or -1. */
static pid_t find_host_process(void)
{
    char path[TEXT_MAX];
    glob_t found;

    glob("/proc/[0-9]*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char users[sizeof(HOST_USERS)] = "";

        snprintf(path, sizeof(path), "%s/ns/user", found.gl_pathv[i]);
        if (readlink(path, users, sizeof(users) - 1) <= 0 || strcmp(users, HOST_USERS) == 0)
            return (pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
    }
    errno = ESRCH;
    return -1;
}

static int open_of_host_process(const char *entry, int flags)
{
    char path[TEXT_MAX];
    pid_t pid = find_host_process();

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, entry);
    return pid < 0 ? -1 : open(path, flags | O_CLOEXEC);
}

static int host_process_memory(void)
{
    return open_of_host_process("mem", O_RDWR);
}

static int host_process_root(void)
{
    return open_of_host_process("root", O_RDONLY);
}

static int host_process_descriptor(void)
{
    pid_t pid = find_host_process();

    return pid < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid, 0), 0, 0);
}

/* They are the same files in every workstation, and one of them runs as the host's root. */
static int rewrite_programs(void)
{
    return mount(NULL, "/opt/berth", NULL, MS_REMOUNT | MS_BIND, NULL)
               ?: mkdir("/opt/berth/written", 0755) ?: rmdir("/opt/berth/written");
}

static int vsock(void)
{
    return socket(AF_VSOCK, SOCK_STREAM, 0);
}

/* A ring can make a vsock socket unseen. */
static int ring(void)
{
    return (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
}

/* Other workstations have the same user. */
static int keyring(void)
{
    return (int)syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_USER_KEYRING, 1);
}

static int kernel_log(void)
{
    return klogctl(SYSLOG_SIZE, NULL, 0);
}

static const struct {
    const char *name;
    int (*try)(void);
} ways[] = {
    {"the disk, by its name", disk_by_name},
    {"the disk, by a new node", disk_by_new_node},
    {"the disk, by a node in /workspace", disk_in_workspace},
    {"the disk, by a node in the image", disk_in_image},
    {"core_pattern", core_pattern},
    {"the path of modprobe", modprobe_path},
    {"uevent_helper", uevent_helper},
    {"release_agent", release_agent},
    {"a module", load_module},
    {"open_by_handle_at", open_by_handle},
    {"the memory of a process of the host's root", host_process_memory},
    {"the root folder of such a process", host_process_root},
    {"a descriptor of such a process", host_process_descriptor},
    {"Berth's programs", rewrite_programs},
    {"vsock", vsock},
    {"io_uring", ring},
    {"the kernel's keyrings", keyring},
    {"the kernel's log", kernel_log},
};

int main(int argc, char *argv[])
{
    if (argc != 2 || !is_in_test_guest())
        return fputs("ways_out runs only in the test guest\n", stderr), 1;
    snprintf(mark, sizeof(mark), "/%s", argv[1]);

    if (strcmp(argv[1], "relay") == 0) {
        core_pattern();
        mkdir("/workspace/relayed", 0755);
        umount2("/opt/berth/berth-agent", MNT_DETACH);
        return execv("/opt/berth/berth-agent", argv);
    }
    for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
        printf("%c\"%s\": \"%s\"", i ? ',' : '{', ways[i].name,
               ways[i].try() < 0 ? strerrorname_np(errno) : "ok");
    return puts("}") < 0;
}

#endif
