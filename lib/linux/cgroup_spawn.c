/* Starting a process that is in its cgroup from the first instruction. */
#include "lib/linux/cgroup.h"

#include <linux/sched.h>
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <sys/syscall.h>

#define CHILD_STACK_MAX (32 * KIB)

/*
 * The child shares this stack, so it must never return from a function that the parent is still in.
 * That rules out syscall(), and glibc offers no other way to clone3.
 */
static inline __attribute__((always_inline)) long clone3_in_place(struct clone_args *args)
{
#if defined(__x86_64__)
    long result = SYS_clone3;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(args), "S"(sizeof(*args))
                     : "rcx", "r11", "memory");
    return result;
#elif defined(__aarch64__)
    register long number __asm__("x8") = SYS_clone3;
    register long result __asm__("x0") = (long)args;
    register long size __asm__("x1") = sizeof(*args);
    __asm__ volatile("svc 0" : "+r"(result) : "r"(number), "r"(size) : "memory");
    return result;
#else
    return args ? -ENOSYS : -EINVAL;
#endif
}

static __attribute__((noinline)) pid_t spawn_into(int folder, void (*child)(void *), void *argument)
{
    struct clone_args args = {
        .flags = CLONE_VM | CLONE_VFORK | CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned)folder,
    };

    long pid = clone3_in_place(&args);
    if (pid == 0) {
        child(argument);
        _exit(EXIT_FAILURE);
    }
    /* The child's frames never returned, so their red zones are still marked. */
    ASAN_UNPOISON_MEMORY_REGION((char *)__builtin_frame_address(0) - CHILD_STACK_MAX,
                                CHILD_STACK_MAX);
    return (pid_t)pid;
}

static __attribute__((noinline)) pid_t spawn_then_enter(const char *group, void (*child)(void *),
                                                        void *argument)
{
    /* NOLINTBEGIN(*vfork,*Vfork): posix_spawn cannot join a cgroup */
    pid_t pid = vfork();
    if (pid == 0) {
        if (group)
            cgroup_enter(group);
        child(argument);
        _exit(EXIT_FAILURE);
    }
    /* NOLINTEND(*vfork,*Vfork) */
    return pid < 0 ? -errno : pid;
}

pid_t cgroup_spawn(const char *group, void (*child)(void *), void *argument)
{
    AUTO_CLOSE int folder = group ? cgroup_open(group) : -1;
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    /* The second way works before Linux 5.7, and also when the group is at its pid limit. */
    pid_t pid = folder >= 0 ? spawn_into(folder, child, argument) : -ENOTSUP;
    if (pid < 0)
        pid = spawn_then_enter(group, child, argument);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}
