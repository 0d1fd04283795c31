#include "init/outer/system.h"

#include "init/outer/ids.h"
#include "init/outer/stage.h"
#include "lib/base/tree.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define OWNERS OUTER_OWNERS "/" OUTER_FORMAT
#define OWNERS_UNFINISHED OWNERS ".new"
#define SYSTEMS OUTER_SYSTEM "/" OUTER_FORMAT
#define MASK STAGE "/mask"
#define CAPABILITIES "security.capability"
#define DEPTH_MAX 512

/* Mounts `layer`/files over `lower` on STAGE_ROOT. A change of owner or mode copies no data. */
static int mount_layer(const char *layer, const char *lower, struct error *err)
{
    AUTO_FREE char *files = xasprintf("%s/files", layer), *work = xasprintf("%s/work", layer);
    AUTO_FREE char *options =
        xasprintf("lowerdir=%s,upperdir=%s,workdir=%s,metacopy=on,index=off", lower, files, work);
    struct stat st;

    int r = fs_mkdirs(files, 0755, err) ?: fs_mkdirs(work, 0700, err);
    if (r < 0 || (r = fs_mkdirs(STAGE_ROOT, 0755, err)) < 0)
        return r;
    if (stat(files, &st) < 0 || (st.st_uid < IDS_FIRST && chown(files, IDS_FIRST, IDS_FIRST) < 0))
        return error_errno(err, "cannot prepare %s", files);
    if (mount("overlay", STAGE_ROOT, "overlay", 0, options) < 0)
        return error_errno(err, "the file system of the folder %s cannot hold an overlay", layer);
    return 0;
}

static uid_t mapped(uid_t id)
{
    return IDS_FIRST + MIN(id, IDS_COUNT - 1);
}

/* A change of owner takes away a program's set-id bits and capabilities, so they are put back. */
static int map_owner(int folder, const char *name, const struct stat *st)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", folder, name);
    char capabilities[XATTR_CAPS_SZ];
    bool is_file = S_ISREG(st->st_mode);

    /* Not left to nodev: the kernel would lock that flag, and `docker run --init` trips on it. */
    if (S_ISBLK(st->st_mode) || S_ISCHR(st->st_mode))
        return unlinkat(folder, name, 0);

    ssize_t len = is_file ? lgetxattr(path, CAPABILITIES, capabilities, sizeof(capabilities)) : 0;
    if (fchownat(folder, name, mapped(st->st_uid), mapped(st->st_gid), AT_SYMLINK_NOFOLLOW) < 0 ||
        (is_file && (st->st_mode & (S_ISUID | S_ISGID)) && chmod(path, st->st_mode) < 0))
        return -1;
    return len > 0 ? lsetxattr(path, CAPABILITIES, capabilities, (size_t)len, 0) : 0;
}

/*
 * It opens only folders and follows no link, and nothing else can reach the tree meanwhile. fts
 * will not do: it checks folders by inode numbers, which an overlay does not keep.
 */
static int map_owners(int at, const char *path, const char *hidden, int depth, struct error *err)
{
    AUTO(closedir) DIR *folder = tree_open(at, path);
    struct stat st;

    if (depth > DEPTH_MAX)
        return error_set(err, STAGE_EIMAGE, "it has folders more than %d deep", DEPTH_MAX);
    for (const char *name; folder && (name = tree_next_name(folder));) {
        int fd = dirfd(folder), r = 0;

        if (depth == 0 && streq(name, hidden))
            continue;
        if (fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || map_owner(fd, name, &st) < 0)
            return error_errno(err, "cannot map the owner of the image's %s", name);
        if (S_ISDIR(st.st_mode) && (r = map_owners(fd, name, hidden, depth + 1, err)) < 0)
            return r;
    }
    return errno ? error_errno(err, "cannot read the image's folder %s", path) : 0;
}

/* The first workstation of an image makes it, and any other waits. It is whole, or not there. */
static int make_owners_layer(const char *hidden, struct error *err)
{
    AUTO_CLOSE int folder = open(OUTER_OWNERS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || flock(folder, LOCK_EX) < 0)
        return error_errno(err, "cannot lock the folder " OUTER_OWNERS);
    if (access(OWNERS, F_OK) == 0)
        return 0;

    /* What a kill left is built on anew, since some owners in it are mapped already. */
    int r = tree_remove(AT_FDCWD, OWNERS_UNFINISHED);
    if (r < 0)
        return error_sys(err, r, "cannot remove " OWNERS_UNFINISHED);
    r = mount_layer(OWNERS_UNFINISHED, STAGE_IMAGE, err)
            ?: map_owners(AT_FDCWD, STAGE_ROOT, hidden, 0, err);
    if (r == 0 &&
        (umount(STAGE_ROOT) < 0 || syncfs(folder) < 0 || rename(OWNERS_UNFINISHED, OWNERS) < 0))
        return error_errno(err, "cannot finish " OWNERS);
    return r;
}

/* A layer with one whiteout. */
static int make_mask(const char *hidden, struct error *err)
{
    AUTO_FREE char *whiteout = xasprintf(MASK "/%s", hidden);

    int r = fs_mkdirs(MASK, 0755, err);
    return r == 0 && mknod(whiteout, S_IFCHR, 0) < 0 ? error_errno(err, "cannot make a mask") : r;
}

/* Two overlays on one layer would damage it. The lock is held until this process ends. */
static int lock_systems(struct error *err)
{
    int folder = open(OUTER_SYSTEM, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
        return error_errno(err, "cannot lock the system, which another workstation may be using");
    return 0;
}

static int show_old_systems(const char *current, struct error *err)
{
    AUTO(closedir) DIR *systems = tree_open(AT_FDCWD, SYSTEMS);
    int r = 0;

    for (const char *name; r == 0 && systems && (name = tree_next_name(systems));) {
        AUTO_FREE char *files = xasprintf(SYSTEMS "/%s/files", name);
        AUTO_FREE char *target = xasprintf(STAGE "/" SYSTEM_OLD "/%s", name);

        if (!streq(name, current) && access(files, F_OK) == 0)
            r = stage_bind(files, target, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID,
                           err);
    }
    return r;
}

/*
 * The archive may be of a starter image, whose stand-ins look for the heavy parts there. Unless the
 * engine has mounted those, the container's own image is the one that can have them.
 */
static int offer_parts(struct error *err)
{
    struct statx st;

    if (statx(AT_FDCWD, STAGE "/" OUTER_PARTS, 0, STATX_TYPE, &st) < 0 ||
        (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return 0;
    return stage_bind(STAGE_IMAGE, STAGE "/" OUTER_PARTS,
                      MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID, err);
}

int system_mount(const char *name, const char *hidden, struct error *err)
{
    AUTO_FREE char *layer = xasprintf(SYSTEMS "/%s", name);

    /* An image that came in an archive has its owners mapped, and no devices: see init/copier/. */
    AUTO_FREE char *own = xasprintf(MASK ":%s/" OUTER_OWN_IMAGE, layer);
    bool has_own = access(own + strlen(MASK ":"), F_OK) == 0;

    if (!*name || name[strspn(name, LETTERS_AND_DIGITS "-")])
        return error_set(err, EINVAL, "a system's name has only letters, digits and dashes");
    int r = lock_systems(err) ?: make_owners_layer(hidden, err) ?: make_mask(hidden, err);
    r = r ?: mount_layer(layer, has_own ? own : MASK ":" OWNERS "/files:" STAGE_IMAGE, err);
    r = r ?: has_own ? offer_parts(err) : 0;
    return r ?: show_old_systems(name, err);
}
