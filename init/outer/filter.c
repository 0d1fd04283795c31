#include "init/outer/filter.h"

#include <seccomp.h>
#include <sys/socket.h>

#define VSOCK_DRIVER "/sys/class/misc/vsock"

static const int keyring_calls[] = {SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key)};

DEFINE_AUTO(scmp_filter_ctx, seccomp_release)

/* The other kinds of program that a kernel runs, whose calls have other numbers. */
static int add_architectures(scmp_filter_ctx filter)
{
    if (seccomp_arch_native() == SCMP_ARCH_X86_64)
        return seccomp_arch_add(filter, SCMP_ARCH_X86) ?: seccomp_arch_add(filter, SCMP_ARCH_X32);
    return seccomp_arch_native() == SCMP_ARCH_AARCH64 ? seccomp_arch_add(filter, SCMP_ARCH_ARM) : 0;
}

static int deny_vsock(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_VSOCK));
}

/*
 * vsock knows no network namespace, and leads to the hypervisor. io_uring and the socketcall of
 * 32-bit x86 make sockets whose family no filter can see, so where the host has vsock they go
 * too: the second by adding the rule after that architecture.
 */
static int add_rules(scmp_filter_ctx filter)
{
    bool has_vsock = access(VSOCK_DRIVER, F_OK) == 0 || errno != ENOENT;

    int r = has_vsock ? add_architectures(filter) ?: deny_vsock(filter)
                      : deny_vsock(filter) ?: add_architectures(filter);
    if (r == 0 && has_vsock)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0);

    /* Keys go by the host's user ids, which all workstations share. */
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(keyring_calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), keyring_calls[i], 0);

    /* Some hosts let any user read the kernel's log. */
    return r ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(syslog), 0);
}

int filter_calls(struct error *err)
{
    AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return error_set(err, ENOTSUP, "the kernel has no seccomp filters");

    /* By default sudo would break, and interpreters be slowed. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
    seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);

    int r = add_rules(filter) ?: seccomp_load(filter);
    return r < 0 ? error_sys(err, r, "cannot load the seccomp filter") : 0;
}
