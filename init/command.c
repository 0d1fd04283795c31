#include "init/command.h"

#include "init/link.h"
#include "init/process.h"
#include "init/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define EXIT_SIGNAL_BASE 128

static const char *const *arguments;
static bool has_ended, lent_terminal;

/* In a group of its own, so that a key such as Ctrl-C reaches it once and not also through init. */
static void take_terminal(void)
{
    setpgid(0, 0);
    if (lent_terminal) {
        signal(SIGTTOU, SIG_IGN);
        tcsetpgrp(STDIN_FILENO, getpid());
        signal(SIGTTOU, SIG_DFL);
    }
}

static void pass_control(int control)
{
    char number[sizeof("2147483647")];

    fcntl(control, F_SETFD, 0);
    snprintf(number, sizeof(number), "%d", control);
    setenv(CONTROL_FD_VARIABLE, number, true);
}

static pid_t start(UNUSED struct unit *unit)
{
    AUTO_CLOSE int control = streq(basename(arguments[0]), "berth-agent") ? link_open() : -1;

    lent_terminal = tcgetpgrp(STDIN_FILENO) == getpgrp();
    pid_t pid = process_fork(NULL);
    if (pid == 0) {
        take_terminal();
        if (control >= 0)
            pass_control(control);
        process_exec(arguments);
    }
    return pid;
}

/* What the command leaves behind is for the shutdown to end, gently. */
static int signal_nothing(UNUSED struct unit *unit, UNUSED int signal)
{
    return 0;
}

static void ended(UNUSED struct unit *unit)
{
    has_ended = true;
    if (lent_terminal)
        tcsetpgrp(STDIN_FILENO, getpgrp());
}

static const struct unit_type command_type = {
    .start = start,
    .signal_others = signal_nothing,
    .ended = ended,
};

static struct unit command = {.type = &command_type};

void command_start(const char *const argv[])
{
    arguments = argv;
    unit_start(&command);
}

void command_signal(int signal)
{
    if (command.pid)
        kill(command.pid, signal);
}

bool command_has_ended(int *exit_status)
{
    int status = command.wait_status;

    if (has_ended)
        *exit_status =
            WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return has_ended;
}
