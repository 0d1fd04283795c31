#include "init/machine.h"

#include "init/fence.h"
#include "init/link.h"
#include "init/network.h"
#include "init/process.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/protocol/outer.h"

#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* The inode that the kernel gives its first pid namespace. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFCU

/*
 * Docker's default for years, so programs cope with it. With a billion, those that close every
 * descriptor or keep a table of them hang. select() is no reason for less: a descriptor past 1023
 * comes only where the open would otherwise have failed.
 */
#define OPEN_FILES_MAX ((rlim_t)1024 * 1024)

#define MODULES_FILE "/etc/modules"
#define DEFAULT_HOSTNAME "berth"

struct filesystem {
    const char *path, *type;
    unsigned long flags;
    const char *options;
};

static const struct filesystem proc = {"/proc", "proc", MOUNT_DATA_ONLY, NULL};
static const struct filesystem run = {"/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"};
static const struct filesystem usual_filesystems[] = {
    {"/sys", "sysfs", MOUNT_DATA_ONLY, NULL},
    {"/sys/fs/cgroup", "cgroup2", MOUNT_DATA_ONLY, NULL},
    {"/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=2g"},
    {"/dev/mqueue", "mqueue", MOUNT_DATA_ONLY, NULL},
};

static const struct {
    const char *path, *target;
} device_links[] = {
    {"/dev/ptmx", "pts/ptmx"},          {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},  {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

/* There is no udev to ask for drivers, and under the guard dockerd cannot load its own. */
static const char *const modules[] = {
    "virtio_pci", "virtio_net",   "vmw_vsock_virtio_transport", "qemu_fw_cfg", "tiny_power_button",
    "overlay",    "br_netfilter",
};

static bool is_virtual, is_inside;

static bool is_mount_point(const char *path)
{
    char parent[PATH_MAX];
    struct stat here, above;

    strcat(strcpy(parent, path), "/.."); /* NOLINT: the paths are this file's own */
    return stat(path, &here) == 0 && stat(parent, &above) == 0 && here.st_dev != above.st_dev;
}

static void mount_if_missing(const struct filesystem *fs)
{
    if (is_mount_point(fs->path))
        return;
    mkdir(fs->path, 0755);

    /* An unprivileged container may not, and makes do with the folder. */
    if (mount(fs->type, fs->path, fs->type, fs->flags, fs->options) < 0 &&
        (is_virtual || is_inside))
        log_line("cannot mount %s: %s", fs->path, strerror(errno));
}

static void mount_usual(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(usual_filesystems); i++)
        mount_if_missing(&usual_filesystems[i]);
    for (size_t i = 0; i < ARRAY_SIZE(device_links); i++)
        if (symlink(device_links[i].target, device_links[i].path) < 0 && errno != EEXIST)
            log_line("cannot make %s: %s", device_links[i].path, strerror(errno));
}

static void load_modules(void)
{
    AUTO_BUF struct buf listed = BUF_LIMITED(64 * KIB);
    const char *argv[3 + ARRAY_SIZE(modules) + 1] = {"modprobe", "-q", "-a"};
    struct slice line, word;
    char name[NAME_MAX];

    /* Any of these may be built in, or not be wanted by this kernel. */
    memcpy(argv + 3, modules, sizeof(modules));
    process_succeeds(argv);

    fs_read(MODULES_FILE, &listed, IGNORE_ERROR);
    for (struct slice rest = buf_slice(&listed); slice_split(&rest, '\n', &line);) {
        line = slice_trim(line);
        if (slice_split(&line, ' ', &word) && !slice_starts_with(word, "#") &&
            slice_copy(word, name, sizeof(name)) &&
            !process_succeeds((const char *[]){"modprobe", "--", name, NULL}))
            log_line("cannot load the module %s, which " MODULES_FILE " lists", name);
    }
}

static void prepare_virtual(void)
{
    char hostname[HOST_NAME_MAX + 1] = "";
    struct error err;

    /* What the image's metadata says to an engine. The kernel sets HOME to the root. */
    if (!getenv("HOME") || streq(getenv("HOME"), "/"))
        setenv("HOME", "/home/agent", true);
    setenv("LANG", "C.UTF-8", false);

    reboot(RB_DISABLE_CAD); /* Ctrl-Alt-Del becomes SIGINT */
    mount(NULL, "/", NULL, MS_REMOUNT, NULL);
    mount_usual();
    gethostname(hostname, sizeof(hostname));
    if (streq(hostname, "(none)") && sethostname(DEFAULT_HOSTNAME, strlen(DEFAULT_HOSTNAME)) < 0)
        log_line("cannot set the host name: %s", strerror(errno));
    if (chdir("/workspace") < 0)
        log_line("cannot enter /workspace: %s", strerror(errno));

    load_modules();
    if (network_bring_up(&err) < 0)
        link_report_degraded("network", &err);
}

static void prepare_inside(void)
{
    struct error err;

    mount_usual();
    if (fence_join(&err) < 0)
        link_report_degraded("network", &err);
}

void machine_prepare(void)
{
    struct stat namespace;

    mount_if_missing(&proc);
    is_virtual =
        stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == FIRST_PID_NAMESPACE;
    is_inside = streq(getenv(OUTER_INSIDE_VARIABLE), "1");
    unsetenv(OUTER_INSIDE_VARIABLE);
    if (is_virtual)
        prepare_virtual();
    else if (is_inside)
        prepare_inside();
    mount_if_missing(&run);
}

void machine_set_open_files_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = MIN(limit.rlim_max, OPEN_FILES_MAX);
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        log_line("cannot set the limit on open files: %s", strerror(errno));
}

void machine_share_mounts(void)
{
    mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL);
}

bool machine_is_virtual(void)
{
    return is_virtual;
}

bool machine_is_inside(void)
{
    return is_inside;
}

void machine_power_off(void)
{
    sync();
    mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL);
    reboot(RB_POWER_OFF);
}
