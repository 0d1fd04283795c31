#include "init/outer/ids.h"

#include "lib/base/fs.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

/* Above the workstation's ids and those of directory services, and below 2^31. */
#define OWNERS_FIRST 2050000000U
#define OWNERS_COUNT 50000000U

int ids_check(struct error *err)
{
    const uid_t last = IDS_FIRST + IDS_COUNT - 1;
    AUTO_CLOSE int file = memfd_create("ids", MFD_CLOEXEC);

    if (fchown(file, last, last) < 0 && errno == EINVAL)
        return error_set(err, ERANGE, "the engine has too few user ids, as a rootless one does");
    return 0;
}

pid_t ids_fork(int namespaces, struct error *err)
{
    uid_t owner = 0;

    if (getrandom(&owner, sizeof(owner), 0) < 0)
        return error_errno(err, "cannot choose the user namespace's owner");
    owner = OWNERS_FIRST + owner % OWNERS_COUNT;

    /* Root's capabilities and its access to files stay, since a host may refuse anyone else. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 ||
        setresuid(0, owner, owner) < 0)
        return error_errno(err, "cannot give the user namespace an owner");
    setfsuid(0);

    pid_t pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return error_errno(err, "the kernel refuses a user namespace");
    if (pid > 0 && (setresuid(0, 0, 0) < 0 || prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) < 0))
        return error_errno(err, "cannot become root again");
    return pid;
}

int ids_map(pid_t pid, struct error *err)
{
    AUTO_FREE char *map = xasprintf("0 %u %u", IDS_FIRST, IDS_COUNT);
    AUTO_FREE char *users = xasprintf("/proc/%d/uid_map", pid);
    AUTO_FREE char *groups = xasprintf("/proc/%d/gid_map", pid);
    AUTO_FREE char *namespace = xasprintf("/proc/%d/ns/user", pid);

    int r = fs_poke(users, map, err) ?: fs_poke(groups, map, err);
    if (r < 0)
        return error_wrap(err, r, "cannot map the user ids");
    int fd = open(namespace, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "cannot open the user namespace") : fd;
}

int ids_become_root(struct error *err)
{
    if (setgroups(0, NULL) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_errno(err, "cannot give up the host's root");
    return 0;
}
