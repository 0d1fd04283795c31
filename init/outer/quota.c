#include "init/outer/quota.h"

#include "lib/disk/space.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Ours are far above those that people choose, and are told apart by the first folder's inode. */
#define PROJECT_FIRST 0x40000000U

#define TRIM_TRIES 4
#define TRIM_WAIT_MS 1000

/* The kernel's headers leave XFS's requests out. */
struct xfs_trim {
    uint32_t version, flags, uid, gid, project, unused[27];
};
#define XFS_IOC_FREE_EOFBLOCKS _IOR('X', 58, struct xfs_trim)
#define XFS_TRIM_WAITING_BY_PROJECT (1 << 0 | 1 << 3)

DEFINE_AUTO(FTS *, fts_close)

static char *const folders[] = {OUTER_REPO, OUTER_HOME, OUTER_DOCKER, OUTER_SYSTEM, NULL};
static int disk = -1;
static uint32_t project;

static bool control(unsigned command, void *data)
{
    return syscall(SYS_quotactl_fd, disk, QCMD(command, PRJQUOTA), project, data) == 0;
}

/* It opens only files and folders, and nothing runs inside meanwhile. Others have no data. */
static bool adopt_entry(const FTSENT *entry)
{
    struct fsxattr attributes;

    if (entry->fts_info != FTS_F && entry->fts_info != FTS_DP)
        return true;
    AUTO_CLOSE int fd = open(entry->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0)
        return false;
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= entry->fts_info == FTS_DP ? FS_XFLAG_PROJINHERIT : 0;
    return ioctl(fd, FS_IOC_FSSETXATTR, &attributes) == 0;
}

/* The top comes last, so a walk that was cut short is done again. The owner's project is left. */
static bool adopt(char *folder, dev_t device)
{
    AUTO_CLOSE int top = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct fsxattr now;
    struct stat st;

    if (fstat(top, &st) < 0 || st.st_dev != device || ioctl(top, FS_IOC_FSGETXATTR, &now) < 0)
        return false;
    if (now.fsx_projid == project || (now.fsx_projid && now.fsx_projid < PROJECT_FIRST))
        return now.fsx_projid == project;

    AUTO(fts_close) FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    bool ok = walk;
    for (FTSENT *entry; ok && (errno = 0, entry = fts_read(walk));)
        ok = !entry->fts_errno && (entry->fts_statp->st_dev != device || adopt_entry(entry));
    return ok && !errno;
}

bool quota_prepare(bool wanted)
{
    struct fs_quota_statv status = {.qs_version = FS_QSTATV_VERSION1};
    struct stat st;

    disk = open(folders[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fstat(disk, &st) < 0 || !control(Q_XGETQSTATV, &status) ||
        !(status.qs_flags & FS_QUOTA_PDQ_ENFD))
        return false;
    project = PROJECT_FIRST + (uint32_t)(st.st_ino % (PROJECT_FIRST - 1));

    bool ok = quota_set(0) && wanted;
    for (char *const *folder = folders; ok && *folder; folder++)
        ok = adopt(*folder, st.st_dev);
    return ok;
}

/* Returns whether its blocks are used up. */
static bool read_quota(struct dqblk *quota)
{
    return control(Q_GETQUOTA, quota) && quota->dqb_bhardlimit &&
           quota->dqb_curspace + SPACE_QUOTA_EDGE >= quota->dqb_bhardlimit * QIF_DQBLKSIZE;
}

/* In a child. A busy writer may have them set aside again before the quota is read. */
static int trim_and_report(struct dqblk quota, int report)
{
    struct xfs_trim trim = {.version = 1, .flags = XFS_TRIM_WAITING_BY_PROJECT, .project = project};
    int tries = TRIM_TRIES;

    while (ioctl(disk, XFS_IOC_FREE_EOFBLOCKS, &trim) == 0 && read_quota(&quota) && --tries)
        continue;
    return write(report, &quota, sizeof(quota)) < 0;
}

/*
 * XFS charges a growing file for blocks past its end, which may be all the room that is left.
 * Taking them back waits for the file's writer, whom the workstation can hold up for ever.
 */
static void read_quota_after_trim(struct dqblk *quota)
{
    static struct pollfd report = {.fd = -1, .events = POLLIN};
    int ends[2];

    if (report.fd < 0 && pipe2(ends, O_CLOEXEC) == 0) {
        if (fork() == 0)
            _exit(trim_and_report(*quota, ends[1]));
        close(ends[1]);
        report.fd = ends[0];
    }
    if (poll(&report, 1, TRIM_WAIT_MS) > 0 && read(report.fd, quota, sizeof(*quota)) >= 0)
        fd_close(&report.fd);
}

int64_t quota_used(void)
{
    struct dqblk quota = {0};
    struct statfs fs;

    if (read_quota(&quota) && fstatfs(disk, &fs) == 0 && fs.f_type == XFS_SUPER_MAGIC)
        read_quota_after_trim(&quota);
    return MAX((int64_t)quota.dqb_curspace, (int64_t)quota.dqb_curinodes * SPACE_OF_INODE);
}

bool quota_set(int64_t limit)
{
    return control(Q_SETQUOTA, &(struct dqblk){.dqb_bhardlimit = (uint64_t)limit / QIF_DQBLKSIZE,
                                               .dqb_ihardlimit = (uint64_t)limit / SPACE_OF_INODE,
                                               .dqb_valid = QIF_LIMITS});
}
