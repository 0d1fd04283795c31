#include "init/copier/confine.h"

#include "init/copier/attributes.h"
#include "lib/linux/call_filter.h"

#include <grp.h>

/* A name that this architecture lacks is passed over. */
static const char *const allowed[] = {
    "read",      "pread64",       "lseek",        "write",          "recvmsg", "close",
    "poll",      "ppoll",         "brk",          "mmap",           "mremap",  "munmap",
    "madvise",   "mprotect",      "futex",        "rt_sigprocmask", "exit",    "exit_group",
    "getrandom", "clock_gettime", "rt_sigreturn",
};

static int filter_calls(void)
{
    AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int r = filter ? 0 : -ENOMEM;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed); i++) {
        int number = seccomp_syscall_resolve_name(allowed[i]);

        r = number < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return r ?: seccomp_load(filter);
}

int confine_self(struct error *err)
{
    if (geteuid() == 0 &&
        (setgroups(0, NULL) < 0 || setresgid(ID_NOBODY, ID_NOBODY, ID_NOBODY) < 0 ||
         setresuid(ID_NOBODY, ID_NOBODY, ID_NOBODY) < 0))
        return error_errno(err, "the copier cannot give up root");

    int r = filter_calls();
    return r < 0 ? error_sys(err, r, "the copier cannot filter its system calls") : 0;
}
