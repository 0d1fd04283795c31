#include "lib/disk/calls.h"

#include "lib/base/fs.h"
#include "lib/linux/call_filter.h"

#include <linux/falloc.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define FREEING_MODES (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE)
#define X32_CALL_BIT 0x40000000
#define BYTES_MAX ((uint64_t)1 << 60)

/* The older ways to allocate, by type and number: XFS_IOC_ALLOCSP, FS_IOC_RESVSP and their kin. */
#define IOCTL_NAME_MASK 0xffffU
static const unsigned allocating_ioctls[] = {0x580a, 0x5824, 0x5828, 0x582a, 0x5839};

static int add_allocation_rules(scmp_filter_ctx filter, uint32_t action)
{
    int r = seccomp_rule_add(filter, action, SCMP_SYS(fallocate), 1,
                             SCMP_A1(SCMP_CMP_MASKED_EQ, FREEING_MODES, 0));

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allocating_ioctls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOTTY), SCMP_SYS(ioctl), 1,
                             SCMP_A1(SCMP_CMP_MASKED_EQ, IOCTL_NAME_MASK, allocating_ioctls[i]));
    return r;
}

static int add_limit_rules(scmp_filter_ctx filter)
{
    return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(setrlimit), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, RLIMIT_FSIZE))
               ?: seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(prlimit64), 2,
                                   SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, RLIMIT_FSIZE),
                                   SCMP_A2(SCMP_CMP_NE, 0));
}

/*
 * libseccomp 2.5 lacks the flag by which a signal no longer interrupts a call that the watcher has
 * in hand, and so does Linux before 5.19. Without the other flag, interpreters would be slowed.
 */
static int load_with_listener(scmp_filter_ctx filter)
{
    const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    AUTO_BUF struct buf code = {0};

    int r = file < 0 ? -errno : seccomp_export_bpf(filter, file);
    if (r < 0 || (r = lseek(file, 0, SEEK_SET) < 0 ? -errno : fd_read_all(file, &code)) < 0)
        return r;

    struct sock_fprog program = {(unsigned short)(code.len / sizeof(struct sock_filter)),
                                 (void *)code.data};
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                            flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return listener < 0 ? -errno : (int)listener;
}

/* Returns the listener, or 0 for an action that has none. */
static int load(uint32_t action, enum rings rings)
{
    AUTO(seccomp_release) scmp_filter_ctx filter = call_filter_new();
    bool forwards = action == SCMP_ACT_NOTIFY;

    if (!filter)
        return -ENOTSUP;

    int r = call_filter_add_architectures(filter) ?: add_allocation_rules(filter, action);
    if (r == 0 && rings == RINGS_REFUSED)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0);
    if (r < 0 || !forwards)
        return r ?: seccomp_load(filter);
    return add_limit_rules(filter) ?: load_with_listener(filter);
}

int calls_refuse(enum rings rings, struct error *err)
{
    int r = load(SCMP_ACT_ERRNO(EOPNOTSUPP), rings);

    return r < 0 ? error_set(err, EPERM, "cannot filter fallocate: %s", strerror(-r)) : 0;
}

/* A process has one listener at most, and the engine's runtime may be using it. */
int calls_forward(enum rings rings, struct error *err)
{
    int listener = load(SCMP_ACT_NOTIFY, rings);

    return listener >= 0 ? listener : calls_refuse(rings, err) ?: -ENOTSUP;
}

static bool is_call(const struct seccomp_data *data, const char *name)
{
    bool is_x32 = data->arch == SCMP_ARCH_X86_64 && (data->nr & X32_CALL_BIT);

    return data->nr == seccomp_syscall_resolve_name_arch(is_x32 ? SCMP_ARCH_X32 : data->arch, name);
}

/* A 32-bit program passes the offset and the length in two registers each. */
static int64_t length_of(const struct seccomp_data *data)
{
    uint64_t length = data->arch & __AUDIT_ARCH_64BIT
                          ? data->args[3]
                          : (uint32_t)data->args[4] | data->args[5] << 32;

    return (int64_t)MIN(length, BYTES_MAX);
}

bool calls_receive(int listener, struct held_call *call)
{
    struct seccomp_notif notice = {0};

    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return false;
    *call = (struct held_call){
        .id = notice.id,
        .allocates = is_call(&notice.data, "fallocate"),
        .reads_limit = is_call(&notice.data, "prlimit64") && notice.data.args[3],
    };
    call->bytes = call->allocates ? length_of(&notice.data) : 0;
    return true;
}

/* sudo sets the limit as it starts and complains of a failure, so that call only does nothing. */
void calls_answer(int listener, const struct held_call *call, bool allowed)
{
    struct seccomp_notif_resp answer = {.id = call->id};

    if (allowed)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        answer.error = call->allocates ? -ENOSPC : call->reads_limit ? -EPERM : 0;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
