#include "init/outer/filter.h"

#include "lib/linux/call_filter.h"

#define VSOCK_DRIVER "/sys/class/misc/vsock"

static const int keyring_calls[] = {SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key)};

/*
 * vsock knows no network namespace, and leads to the hypervisor. io_uring and the socketcall of
 * 32-bit x86 make sockets whose family no filter can see, so where the host has vsock they go
 * too: the second by adding the rule after that architecture.
 */
static int add_rules(scmp_filter_ctx filter)
{
    bool has_vsock = access(VSOCK_DRIVER, F_OK) == 0 || errno != ENOENT;

    int r = has_vsock ? call_filter_add_architectures(filter) ?: call_filter_deny_vsock(filter)
                      : call_filter_deny_vsock(filter) ?: call_filter_add_architectures(filter);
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
    AUTO(seccomp_release) scmp_filter_ctx filter = call_filter_new();
    if (!filter)
        return error_set(err, ENOTSUP, "the kernel has no seccomp filters");

    int r = add_rules(filter) ?: seccomp_load(filter);
    return r < 0 ? error_sys(err, r, "cannot load the seccomp filter") : 0;
}
