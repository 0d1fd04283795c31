#include "init/outer/stage.h"

#include "init/outer/ids.h"
#include "lib/base/tree.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define NEW_ROOT "root"
#define ENGINE_FILE_MAX MIB

static const char *const engine_files[] = {"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"};
static const char *const lasting_folders[] = {OUTER_REPO, OUTER_HOME, OUTER_DOCKER};

/* What `docker exec` is likely to name. Each leads to berth-outer, which runs the one inside. */
static const char *const exec_names[] = {"/bin/sh", "/bin/bash", "/bin/berth-agent",
                                         "/opt/berth/berth-agent"};

/* The basics, file systems in user space, VPNs, virtual machines and GPUs. */
static const char *const devices[] = {
    "/dev/null", "/dev/zero",    "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
    "/dev/fuse", "/dev/net/tun", "/dev/kvm",  "/dev/kfd",    "/dev/dxg",
};

/* Opens what the engine has mounted at `path`, and never what the image has there. */
static int open_engine_mount(const char *path, mode_t type, struct error *err)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    struct statx st;

    AUTO_CLOSE int place = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (place < 0 || statx(place, "", AT_EMPTY_PATH, STATX_TYPE, &st) < 0)
        return error_set(err, STAGE_EIMAGE, "%s is missing, or has a link on its way", path);
    if (!(st.stx_attributes & STATX_ATTR_MOUNT_ROOT) || (st.stx_mode & S_IFMT) != type)
        return error_set(err, STAGE_EIMAGE, "%s is not the engine's own", path);
    return TAKE_FD(place);
}

static int attach(int tree, const char *target, struct error *err)
{
    int r = fs_mkdirs(target, 0755, err);

    if (r == 0 && move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "cannot mount %s", target);
    return r;
}

static int clone_tree(int at, const char *path, unsigned flags, struct error *err)
{
    int tree = open_tree(at, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags);

    return tree < 0 ? error_errno(err, "cannot bind %s", path) : tree;
}

static int bind_with(const char *source, const char *target, struct mount_attr *attributes,
                     struct error *err)
{
    AUTO_CLOSE int tree = clone_tree(AT_FDCWD, source, AT_RECURSIVE, err);
    if (tree < 0)
        return tree;

    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes, sizeof(*attributes)) < 0)
        return error_errno(err, "the file system of the folder %s cannot %s", source,
                           attributes->userns_fd ? "map its owners" : "be restricted");
    return attach(tree, target, err);
}

int stage_bind(const char *source, const char *target, uint64_t flags, struct error *err)
{
    return bind_with(source, target, &(struct mount_attr){.attr_set = flags}, err);
}

static int mount_new(const char *type, const char *target, const char *options, struct error *err)
{
    int r = fs_mkdirs(target, 0755, err);

    if (r == 0 && mount(type, target, type, MS_NOSUID, options) < 0)
        return error_errno(err, "cannot mount %s on %s", type, target);
    return r;
}

static int mount_memory(const char *target, uid_t owner, struct error *err)
{
    AUTO_FREE char *options = xasprintf("mode=755,uid=%u,gid=%u", owner, owner);

    return mount_new("tmpfs", target, options, err);
}

/*
 * An image can have the engine mount a volume of its own files on any path, so /proc and /sys are
 * new, and /dev is the engine's tmpfs alone.
 */
static int mount_kernel_folders(struct error *err)
{
    AUTO_CLOSE int place = open_engine_mount("/dev", S_IFDIR, err);
    AUTO_CLOSE int tree = place < 0 ? place : clone_tree(place, "", 0, err);
    struct statfs fs;

    if (tree >= 0 && (fstatfs(tree, &fs) < 0 || fs.f_type != TMPFS_MAGIC))
        return error_set(err, STAGE_EIMAGE, "it declares /dev as a volume");
    int r = tree < 0 ? tree : attach(tree, NEW_ROOT "/dev", err);
    r = r ?: mount_new("devpts", NEW_ROOT "/dev/pts", "ptmxmode=666", err);
    r = r ?: mount_new("proc", NEW_ROOT "/proc", NULL, err);
    r = r ?: mount_new("sysfs", NEW_ROOT "/sys", NULL, err);

    /* A pod's sysfs is first mounted by its sandbox, read-only, which would hold for ours too. */
    if (r == 0 &&
        mount(NULL, NEW_ROOT "/sys", NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "cannot make /sys writable");
    return r;
}

/* A copy, which the workstation may edit as it would on any engine. */
static int copy_engine_file(const char *path, struct error *err)
{
    AUTO_FREE char *copy = xasprintf(STAGE "%s", path);
    AUTO_BUF struct buf text = BUF_LIMITED(ENGINE_FILE_MAX);

    /* It is opened for reading only once it is known not to be a device node of the image's. */
    AUTO_CLOSE int place = open_engine_mount(path, S_IFREG, err);
    int r = place < 0 ? place : fs_read(path, &text, err) ?: fs_mkdirs(STAGE "/etc", 0755, err);
    if (r < 0 || (r = fs_replace(copy, buf_slice(&text), 0644, err)) < 0)
        return r;
    return chown(copy, IDS_FIRST, IDS_FIRST) < 0 ? error_errno(err, "cannot copy %s", path) : 0;
}

static int link_exec_names(const char *folder, struct error *err)
{
    AUTO_FREE char *program = xasprintf("%s/" OUTER_PROGRAM, folder);

    int r = fs_mkdirs(NEW_ROOT "/bin", 0755, err) ?: fs_mkdirs(NEW_ROOT "/opt/berth", 0755, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(exec_names); i++) {
        AUTO_FREE char *link = xasprintf(NEW_ROOT "%s", exec_names[i]);

        if (symlink(program, link) < 0)
            r = error_errno(err, "cannot link %s", exec_names[i]);
    }
    return r;
}

static int take_from_image(struct error *err)
{
    AUTO_CLOSE int image = clone_tree(AT_FDCWD, "/", 0, err);
    struct mount_attr inert = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV};

    if (image < 0)
        return image;
    if (mount_setattr(image, "", AT_EMPTY_PATH, &inert, sizeof(inert)) < 0)
        return error_errno(err, "cannot restrict the image, which takes Linux 5.12 or later");
    int r = mount_memory(STAGE, 0, err) ?: attach(image, STAGE_IMAGE, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(engine_files); i++)
        r = copy_engine_file(engine_files[i], err);
    return r;
}

static int fill_new_root(const char *folder, struct error *err)
{
    AUTO_FREE char *target = xasprintf(NEW_ROOT "%s", folder);
    AUTO_CLOSE int tree = clone_tree(AT_FDCWD, ".", AT_RECURSIVE, err);

    int r = tree < 0 ? tree : mount_memory(NEW_ROOT, 0, err) ?: attach(tree, target, err);
    r = r ?: mount_kernel_folders(err);
    return r ?: link_exec_names(folder, err) ?: fs_mkdirs(NEW_ROOT "/old", 0755, err);
}

int stage_leave_image(const char *folder, struct error *err)
{
    if (chdir(folder) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "cannot change mounts, which takes a privileged container");

    int r = take_from_image(err) ?: fill_new_root(folder, err);
    if (r == 0 && (syscall(SYS_pivot_root, NEW_ROOT, NEW_ROOT "/old") < 0 || chdir(folder) < 0 ||
                   umount2("/old", MNT_DETACH) < 0))
        return error_errno(err, "cannot leave the image");
    return r;
}

/* A node of its own, so that the host's keeps its owner and mode. */
static int copy_device(const char *path, struct error *err)
{
    AUTO_FREE char *copy = xasprintf(STAGE "%s", path);
    AUTO_FREE char *folder = slice_to_string(SLICE(copy, (size_t)(strrchr(copy, '/') - copy)));
    struct stat st;

    if (lstat(path, &st) < 0 || !S_ISCHR(st.st_mode))
        return 0;
    int r = fs_mkdirs(folder, 0755, err);
    if (r == 0 && (mknod(copy, S_IFCHR, st.st_rdev) < 0 || chmod(copy, 0666) < 0 ||
                   chown(copy, IDS_FIRST, IDS_FIRST) < 0))
        return error_errno(err, "cannot make %s", path);
    return r;
}

/* glob would bring the C library's name services, and its loader of them, into this program. */
static int copy_numbered_devices(const char *folder, const char *prefix, struct error *err)
{
    AUTO(closedir) DIR *entries = tree_open(AT_FDCWD, folder);
    int r = 0;

    for (const char *name; r == 0 && entries && (name = tree_next_name(entries));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

        r = skip_prefix(name, prefix) ? copy_device(path, err) : 0;
    }
    return r;
}

static int make_devices(struct error *err)
{
    int r = mount_memory(STAGE "/dev", IDS_FIRST, err);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(devices); i++)
        r = copy_device(devices[i], err);
    r = r ?: copy_numbered_devices("/dev/dri", "renderD", err);
    return r ?: copy_numbered_devices("/dev", "nvidia", err);
}

/* On the disk, owners stay as they are inside. A privileged workstation may have left devices. */
static int map_folder(const char *name, int user_namespace, struct error *err)
{
    AUTO_FREE char *target = xasprintf(STAGE "/%s", name);
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NODEV,
                                .userns_fd = (unsigned)user_namespace};
    struct stat st;

    /* One that belongs to an id beyond the map could not be written to by anyone inside. */
    if (stat(name, &st) < 0 || (MAX(st.st_uid, st.st_gid) >= IDS_COUNT && chown(name, 0, 0) < 0))
        return error_errno(err, "cannot use the folder %s", name);
    return bind_with(name, target, &mapped, err);
}

int stage_folders(int user_namespace, struct error *err)
{
    const uint64_t read_only = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID;

    int r = make_devices(err) ?: stage_bind(OUTER_BUNDLE, STAGE "/" OUTER_BUNDLE, read_only, err);
    if (r == 0 && access(OUTER_CALL_BACK, F_OK) == 0)
        r = stage_bind(OUTER_CALL_BACK, STAGE "/" OUTER_CALL_BACK, read_only, err);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(lasting_folders); i++)
        r = map_folder(lasting_folders[i], user_namespace, err);
    return r;
}
