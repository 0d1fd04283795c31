/* A call that the disk's watcher holds. The filter can never be lifted, so a child gets it. */
#include "lib/base/fs.h"
#include "lib/disk/calls.h"
#include "lib/linux/procfs.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static void ignore(UNUSED int number)
{
}

/* Its handler has no SA_RESTART. */
static int allocate(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    return fallocate(memfd_create("file", 0), 0, 0, 1) < 0 ? errno : 0;
}

static int status_of(pid_t child)
{
    int status;

    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* The signal has woken it: it has either ended, or gone back to a wait that only a kill ends. */
static void await_effect(pid_t pid)
{
    struct procfs_stat stat;

    while (procfs_stat(pid, &stat) && stat.state != 'D' && stat.state != 'Z')
        sched_yield();
}

/* Returns the errno with which the call ended. */
static int signal_a_held_call(void)
{
    struct held_call call;

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = calls_forward(RINGS_REFUSED, IGNORE_ERROR);
    pid_t caller = listener < 0 ? -1 : fork();
    if (caller == 0)
        _exit(allocate());
    if (caller < 0 || !calls_receive(listener, &call))
        return ENOTSUP;
    kill(caller, SIGUSR1);
    await_effect(caller);
    calls_answer(listener, &call, false);
    return status_of(caller);
}

TEST(a_signal_does_not_interrupt_it)
{
    pid_t child = fork();

    if (child == 0)
        _exit(signal_a_held_call());
    assert_int_equal(status_of(child), ENOSPC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_signal_does_not_interrupt_it)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
