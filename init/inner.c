#include "init/inner.h"

#include "init/agent.h"
#include "init/cgroups.h"
#include "init/command.h"
#include "init/disk.h"
#include "init/docker.h"
#include "init/fence.h"
#include "init/guard.h"
#include "init/link.h"
#include "init/machine.h"
#include "init/shutdown.h"
#include "init/unit.h"
#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/linux/shrink.h"
#include "lib/protocol/control.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#define EXIT_MISUSE 2

/* systemd's "halt" and "power off". The kernel sends the second for a VM's power button. */
#define SIGNAL_HALT (SIGRTMIN + 3)
#define SIGNAL_POWER_OFF (SIGRTMIN + 4)

static const char usage[] =
    "Usage: berth-init                        run a workstation: the agent, Docker and services\n"
    "       berth-init [--] COMMAND [ARG...]  run a command, and exit with its status\n"
    "\n"
    "It is meant to be PID 1 of a container or a virtual machine.\n"
    "Example, with no boundary: docker run --rm -it --privileged berth-workstation bash\n";

static const char *const *command;

static void on_signal(struct watch *watch)
{
    struct signalfd_siginfo info;

    while (read(watch->fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;

        if (number == SIGCHLD)
            unit_reap();
        else if (command && (pid_t)info.ssi_pid != getpid()) /* not its own SIGPIPE */
            command_signal(number);
        else if (number == SIGTERM || number == SIGINT || number == SIGPWR ||
                 number == SIGNAL_HALT || number == SIGNAL_POWER_OFF)
            shutdown_begin();
    }
}

/* This comes first: the kernel drops any signal to PID 1 that is neither handled nor blocked. */
static int take_signals(struct error *err)
{
    static struct watch signals = {.ready = on_signal};
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);

    /* Otherwise one of init's descriptors could become a child's standard output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_RDONLY);

    signals.fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals.fd < 0)
        return error_errno(err, "cannot receive signals");
    loop_watch(&signals, POLLIN);
    return 0;
}

static int boot(struct error *err)
{
    /* A subreaper that wraps a command runs on someone else's machine, and changes nothing. */
    bool is_workstation = getpid() == 1 || !command;

    int r = take_signals(err) ?: fence_await(err);
    if (r < 0)
        return r;
    setenv("PATH", CONTROL_DEFAULT_PATH, false);
    if (getpid() == 1)
        machine_prepare();
    else
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!command && (r = agent_listen(err)) < 0)
        return r;

    /* Only what the agent must inherit, or its first command may need, comes before it. */
    if (is_workstation) {
        machine_set_open_files_limit();
        if (cgroups_build(err) < 0)
            link_report_degraded("cgroups", err);
        docker_listen();
        if (getpid() == 1 && !command && (r = disk_start_watcher(err)) < 0)
            return r;
        guard_apply();
    }
    if (getpid() == 1)
        machine_share_mounts();
    if (command)
        command_start(command);
    else
        agent_start();
    docker_boot();
    return 0;
}

static int supervise(void)
{
    int exit_status = EXIT_SUCCESS;

    shrink_process();
    for (;;) {
        if (command_has_ended(&exit_status))
            shutdown_begin();
        if (shutdown_advance())
            return exit_status;
        link_flush();
        loop_run_once();
        disk_wake_watcher();
    }
}

int inner_main(int argc, const char *const argv[])
{
    const char *option = argc > 1 && argv[1][0] == '-' ? argv[1] : NULL;
    int first = option ? 2 : 1;
    struct error err;

    if (streq(option, "--version"))
        return puts("berth-init " BERTH_VERSION) < 0;
    if (streq(option, "--help") || streq(option, "-h"))
        return fputs(usage, stdout) < 0;
    if (option && !streq(option, "--")) {
        fprintf(stderr, "berth-init: unknown option %s\n%s", option, usage);
        return EXIT_MISUSE;
    }
    command = first < argc ? argv + first : NULL;

    int exit_status = EXIT_FAILURE;
    if (boot(&err) < 0)
        log_line("%s", err.message);
    else
        exit_status = supervise();
    if (machine_is_virtual())
        machine_power_off();
    return exit_status;
}
