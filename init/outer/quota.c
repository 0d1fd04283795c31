#include "init/outer/quota.h"

#include "lib/disk/space.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/quota.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Ours are far above those that people choose, and are told apart by the first folder's inode. */
#define PROJECT_FIRST 0x40000000U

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

int64_t quota_used(void)
{
    struct dqblk quota = {0};

    control(Q_GETQUOTA, &quota);
    return MAX((int64_t)quota.dqb_curspace, (int64_t)quota.dqb_curinodes * SPACE_OF_INODE);
}

bool quota_set(int64_t limit)
{
    return control(Q_SETQUOTA, &(struct dqblk){.dqb_bhardlimit = (uint64_t)limit / QIF_DQBLKSIZE,
                                               .dqb_ihardlimit = (uint64_t)limit / SPACE_OF_INODE,
                                               .dqb_valid = QIF_LIMITS});
}
