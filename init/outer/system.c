#include "init/outer/system.h"

#include "init/outer/ids.h"
#include "init/outer/stage.h"
#include "lib/base/tree.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <fts.h>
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

DEFINE_AUTO(FTS *, fts_close)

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
    if (mount("overlay", STAGE_ROOT, "overlay", MS_NODEV, options) < 0)
        return error_errno(err, "the file system of the folder %s cannot hold an overlay", layer);
    return 0;
}

static uid_t mapped(uid_t id)
{
    return IDS_FIRST + MIN(id, IDS_COUNT - 1);
}

/* A change of owner takes away a program's set-id bits and capabilities, so they are put back. */
static int map_owner(const char *path, const struct stat *st)
{
    char capabilities[XATTR_CAPS_SZ];
    bool is_file = S_ISREG(st->st_mode);

    ssize_t len = is_file ? lgetxattr(path, CAPABILITIES, capabilities, sizeof(capabilities)) : 0;
    if (lchown(path, mapped(st->st_uid), mapped(st->st_gid)) < 0 ||
        (is_file && (st->st_mode & (S_ISUID | S_ISGID)) && chmod(path, st->st_mode) < 0) ||
        (len > 0 && lsetxattr(path, CAPABILITIES, capabilities, (size_t)len, 0) < 0))
        return -errno;
    return 0;
}

/* It opens only folders and follows no link, and nothing else can reach the tree meanwhile. */
static int map_owners(const char *hidden, struct error *err)
{
    AUTO(fts_close) FTS *walk = fts_open((char *[]){STAGE_ROOT, NULL}, FTS_PHYSICAL, NULL);

    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        int r = -entry->fts_errno;

        if (entry->fts_level == 1 && streq(entry->fts_name, hidden))
            fts_set(walk, entry, FTS_SKIP);
        else if (r == 0 && entry->fts_level > 0 && entry->fts_info != FTS_DP)
            r = map_owner(entry->fts_accpath, entry->fts_statp);
        if (r < 0)
            return error_sys(err, r, "cannot map the owner of %s", entry->fts_name);
    }
    return errno ? error_errno(err, "cannot read the image") : 0;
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
    r = mount_layer(OWNERS_UNFINISHED, STAGE_IMAGE, err) ?: map_owners(hidden, err);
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

int system_mount(const char *name, const char *hidden, struct error *err)
{
    AUTO_FREE char *layer = xasprintf(SYSTEMS "/%s", name);

    if (!*name || name[strspn(name, LETTERS_AND_DIGITS "-")])
        return error_set(err, EINVAL, "a system's name has only letters, digits and dashes");
    int r = lock_systems(err) ?: make_owners_layer(hidden, err) ?: make_mask(hidden, err);
    r = r ?: mount_layer(layer, MASK ":" OWNERS "/files:" STAGE_IMAGE, err);
    return r ?: show_old_systems(name, err);
}
