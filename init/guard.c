#include "init/guard.h"

#include "init/link.h"
#include "init/machine.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/linux/call_filter.h"

#include <fnmatch.h>
#include <ftw.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/capability.h>

#define SPARE_FOLDER CONTROL_RUN_FOLDER "/guard"

#define OPEN_FOLDERS_MAX 8

DEFINE_AUTO(cap_t, cap_free)

static const cap_value_t dropped_capabilities[] = {CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_BOOT,
                                                   CAP_SYS_TIME};

/* Swap needs only CAP_SYS_ADMIN, which Docker needs too. The others have two locks. */
static const int denied_calls[] = {
    SCMP_SYS(swapon),          SCMP_SYS(swapoff),       SCMP_SYS(init_module),
    SCMP_SYS(finit_module),    SCMP_SYS(delete_module), SCMP_SYS(kexec_load),
    SCMP_SYS(kexec_file_load), SCMP_SYS(iopl),          SCMP_SYS(ioperm),
    SCMP_SYS(settimeofday),    SCMP_SYS(clock_settime), SCMP_SYS(clock_settime64),
    SCMP_SYS(stime),
};

static const char *const read_only_paths[] = {
    "/proc/sys",  "/proc/sysrq-trigger", "/proc/irq",   "/proc/bus",     "/proc/acpi", "/proc/scsi",
    "/sys/power", "/sys/kernel",         "/sys/module", "/sys/firmware", "/sys/bus",
};

static bool is_privileged(void)
{
    AUTO(cap_free) cap_t mine = cap_get_proc();
    cap_flag_value_t held = CAP_CLEAR;

    return mine && cap_get_flag(mine, CAP_SYS_ADMIN, CAP_EFFECTIVE, &held) == 0 && held == CAP_SET;
}

/* Init keeps its own, to power a virtual machine off. No exec can pass them on. */
static int drop_capabilities(struct error *err)
{
    AUTO(cap_free) cap_t mine = cap_get_proc();

    for (size_t i = 0; i < ARRAY_SIZE(dropped_capabilities); i++)
        if (cap_drop_bound(dropped_capabilities[i]) < 0)
            return error_errno(err, "cannot drop capabilities");
    if (!mine ||
        cap_set_flag(mine, CAP_INHERITABLE, ARRAY_SIZE(dropped_capabilities), dropped_capabilities,
                     CAP_CLEAR) < 0 ||
        cap_set_proc(mine) < 0)
        return error_errno(err, "cannot drop inheritable capabilities");
    return 0;
}

static int add_rules(scmp_filter_ctx filter)
{
    /* A container's vsock is its host's. */
    int r = machine_is_virtual() ? 0 : call_filter_deny_vsock(filter);

    r = r ?: call_filter_add_architectures(filter);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(denied_calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), denied_calls[i], 0);
    return r;
}

static int filter_calls(struct error *err)
{
    AUTO(seccomp_release) scmp_filter_ctx filter = call_filter_new();
    if (!filter)
        return error_set(err, ENOTSUP, "the kernel has no seccomp filters");

    /* By default a foreign program would be killed. */
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);

    int r = add_rules(filter);
    if (r < 0 || (r = seccomp_load(filter)) < 0)
        return error_sys(err, r, "cannot load the seccomp filter");
    return 0;
}

static int bind_to_itself(const char *path, unsigned long flags)
{
    return mount(path, path, NULL, MS_BIND | flags, NULL) < 0 && errno != ENOENT ? -errno : 0;
}

/*
 * A user namespace, as in bubblewrap, may mount a /proc only while some /proc has nothing mounted
 * on it. This one is for that rule alone, so it is covered up at once.
 */
static void mount_spare_proc(void)
{
    if (fs_mkdirs(SPARE_FOLDER "/proc", 0700, IGNORE_ERROR) == 0 &&
        mount("proc", SPARE_FOLDER "/proc", "proc", MOUNT_DATA_ONLY, NULL) == 0)
        bind_to_itself(SPARE_FOLDER, 0);
}

static int protect_kernel_settings(struct error *err)
{
    /* The network's settings are the container's own. A mount below another keeps its own mode. */
    int r = bind_to_itself("/proc/sys/net", 0);
    if (r < 0)
        return error_sys(err, r, "cannot keep /proc/sys/net writable");

    for (size_t i = 0; i < ARRAY_SIZE(read_only_paths); i++)
        if ((r = bind_to_itself(read_only_paths[i], MS_REC)) < 0 ||
            (r = bind_to_itself(read_only_paths[i], MS_REMOUNT | MS_RDONLY | MOUNT_DATA_ONLY)) < 0)
            return error_sys(err, r, "cannot make %s read-only", read_only_paths[i]);
    mount_spare_proc();
    return 0;
}

/* What ordinary work needs: basics, file systems in files, VPNs, virtual machines, kind, GPUs. */
static const char *const kept_devices[] = {
    "null",  "zero",    "full", "random",    "urandom", "tty",   "console", "ptmx", "pts/*", "fuse",
    "loop*", "net/tun", "kvm",  "vhost-net", "kmsg",    "dri/*", "nvidia*", "kfd",  "dxg",
};

static int first_error;

/* The host's real /dev, which statfs cannot tell from a copy, is a devtmpfs. */
static bool dev_is_copy(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    bool copy = false;

    if (!mounts)
        return false;
    for (struct mntent *entry; (entry = getmntent(mounts));)
        if (streq(entry->mnt_dir, "/dev"))
            copy = streq(entry->mnt_type, "tmpfs") && streq(entry->mnt_fsname, "tmpfs");
    endmntent(mounts);
    return copy;
}

static int remove_unless_kept(const char *path, const struct stat *st, int type,
                              UNUSED struct FTW *place)
{
    if (type != FTW_F || !(S_ISBLK(st->st_mode) || S_ISCHR(st->st_mode)))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(kept_devices); i++)
        if (fnmatch(kept_devices[i], path + strlen("/dev/"), 0) == 0)
            return 0;
    if (unlink(path) < 0 && !first_error)
        first_error = errno;
    return 0;
}

/* An engine copies every device node of its host into a privileged container. Most must go. */
static int remove_host_devices(struct error *err)
{
    if (!dev_is_copy())
        return error_set(err, EPERM, "/dev is the host's own, so the host's disks are in it");
    if (nftw("/dev", remove_unless_kept, OPEN_FOLDERS_MAX, FTW_PHYS | FTW_MOUNT) < 0)
        return error_errno(err, "cannot list /dev");
    return first_error ? error_sys(err, first_error, "cannot remove a device from /dev") : 0;
}

static int restrict_files(struct error *err)
{
    if (getpid() != 1)
        return error_set(err, EPERM,
                         "berth-init is not PID 1, so it leaves /dev, /proc and /sys as they are");

    /* A virtual machine's devices are its own. */
    if (!machine_is_virtual() && remove_host_devices(err) < 0)
        link_report_degraded("guard", err);
    return protect_kernel_settings(err);
}

void guard_apply(void)
{
    static int (*const parts[])(struct error *) = {restrict_files, drop_capabilities, filter_calls};
    struct error err;

    /* It is then confined further than the guard would confine it. */
    if (machine_is_inside() || !is_privileged())
        return;
    if (streq(getenv("BERTH_GUARD"), "off")) {
        error_format(&err, 0, "BERTH_GUARD is off");
        link_report_degraded("guard", &err);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (parts[i](&err) < 0)
            link_report_degraded("guard", &err);
}
