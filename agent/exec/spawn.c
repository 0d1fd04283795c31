#include "agent/exec/spawn.h"

#include "agent/exec/environment.h"
#include "agent/exec/script.h"
#include "agent/exec/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <termios.h>

/* The standard three, the caller's own, and the script. */
#define CHILD_FDS_MAX (3 + PROCESS_EXTRA_FDS_MAX + 1)

/* When memory runs out, the kernel should pick a job before it picks the agent. */
#define OOM_SCORE "500"

struct child {
    int fds[CHILD_FDS_MAX];  /* what it gets; -1 for nothing */
    int made[CHILD_FDS_MAX]; /* those of them that were opened for it */
    int fd_count;
    int terminal;
    bool subreaper;
    char cwd[PATH_MAX], program[PATH_MAX];
    const char *const *argv;
    char **envp;

    /* Written by the child, which shares this memory until it execs. */
    volatile int failure;
    volatile bool entered_cwd;
};

static void child_release(struct child *child)
{
    for (int i = 0; i < CHILD_FDS_MAX; i++)
        fd_close(&child->made[i]);
    free(child->envp);
}

void spawn_ends_close(struct spawn_ends *ends)
{
    fd_close(&ends->input);
    fd_close(&ends->output[JOB_STDOUT]);
    fd_close(&ends->output[JOB_STDERR]);
    fd_close(&ends->terminal);
}

/* The next three run in the child, in the agent's memory, so they make only system calls. */

static int place_descriptors(const struct child *child)
{
    int sources[CHILD_FDS_MAX];

    for (int i = 0; i < child->fd_count; i++) {
        sources[i] = child->fds[i];
        if (sources[i] >= 0 && sources[i] < child->fd_count &&
            (sources[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, child->fd_count)) < 0)
            return -1;
    }
    for (int i = 0; i < child->fd_count; i++) {
        if (sources[i] < 0)
            close(i);
        else if (dup2(sources[i], i) < 0)
            return -1;
    }
    /* Before Linux 5.9 this fails, which leaves only what the agent itself was started with. */
    syscall(SYS_close_range, child->fd_count, ~0u, 0);
    return 0;
}

static void reset_signals(void)
{
    sigset_t none;

    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void run_child(void *argument)
{
    struct child *child = argument;
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    if (score >= 0 && write(score, OOM_SCORE, strlen(OOM_SCORE)) < 0)
        close(score);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (child->subreaper)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (child->terminal >= 0)
        ioctl(child->terminal, TIOCSCTTY, 0);

    child->entered_cwd = chdir(child->cwd) == 0;
    if (child->entered_cwd && place_descriptors(child) == 0) {
        reset_signals();
        execve(child->program, (char *const *)child->argv, child->envp);
    }
    child->failure = errno;
    _exit(127);
}

static int open_terminal(const struct process_spec *spec, struct child *child,
                         struct spawn_ends *ends)
{
    struct winsize size = {.ws_row = spec->rows ?: TERMINAL_ROWS,
                           .ws_col = spec->columns ?: TERMINAL_COLUMNS};
    struct termios modes;
    char name[32];

    ends->input = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends->input < 0 || unlockpt(ends->input) < 0 || ioctl(ends->input, TIOCSWINSZ, &size) < 0 ||
        ptsname_r(ends->input, name, sizeof(name)) != 0 ||
        (ends->terminal = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        (ends->output[JOB_STDOUT] = fcntl(ends->input, F_DUPFD_CLOEXEC, 0)) < 0 ||
        tcgetattr(ends->terminal, &modes) < 0)
        return -errno;
    modes.c_iflag |= IUTF8;
    tcsetattr(ends->terminal, TCSANOW, &modes);

    child->terminal = ends->terminal;
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
        if (child->fds[i] < 0)
            child->fds[i] = ends->terminal;
    return 0;
}

static int open_pipe(struct child *child, int number, int *our_end)
{
    int pair[2];

    if (child->fds[number] >= 0)
        return 0;
    if (pipe2(pair, O_CLOEXEC) < 0)
        return -errno;
    child->fds[number] = child->made[number] = pair[number != STDIN_FILENO];
    *our_end = pair[number == STDIN_FILENO];
    return 0;
}

static int open_input(const struct process_spec *spec, struct child *child, struct spawn_ends *ends)
{
    if (spec->input.data || spec->open_stdin || child->fds[STDIN_FILENO] >= 0)
        return open_pipe(child, STDIN_FILENO, &ends->input);
    child->fds[STDIN_FILENO] = child->made[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return child->fds[STDIN_FILENO] < 0 ? -errno : 0;
}

static int open_descriptors(const struct process_spec *spec, struct child *child,
                            struct spawn_ends *ends, struct error *err)
{
    int r = spec->tty ? open_terminal(spec, child, ends) : 0;
    if (r < 0)
        return error_sys(err, r, "cannot open a terminal");

    r = open_input(spec, child, ends)
            ?: open_pipe(child, STDOUT_FILENO, &ends->output[JOB_STDOUT])
            ?: open_pipe(child, STDERR_FILENO, &ends->output[JOB_STDERR]);
    if (r < 0)
        return error_sys(err, r, "cannot open the command's pipes; stop some jobs with job_stop");
    return 0;
}

/* The same list, with the process tree's mark in place of any that the agent itself inherited. */
static char **mark_environment(char *const *envp, struct process_tree *tree)
{
    size_t count = 0;

    while (envp[count])
        count++;

    char **marked = xcalloc(count + 2, sizeof(*marked)), **end = marked;
    for (; *envp; envp++)
        if (!*tree->mark || !skip_prefix(*envp, PROCESS_TREE_MARK_NAME "="))
            *end++ = *envp;
    *end = *tree->mark ? tree->mark : NULL;
    return marked;
}

static int explain_failure(const struct child *child, int failure, struct error *err)
{
    if (failure == EAGAIN)
        return error_set(err, EAGAIN,
                         "the workspace is at its limit of processes; stop a job with job_stop");
    if (!child->entered_cwd)
        return error_sys(err, failure, "cannot run in %s; pass a cwd that exists", child->cwd);
    if (failure == E2BIG)
        return error_set(err, E2BIG,
                         "the environment or an argument is too large; pass big values in stdin or "
                         "in a file");
    return error_sys(err, failure, "cannot run %s", child->program);
}

static void child_init(struct child *child, const struct process_spec *spec)
{
    child->terminal = -1;
    child->fd_count = STDERR_FILENO + 1;
    for (int i = 0; i < CHILD_FDS_MAX; i++) {
        child->fds[i] = child->made[i] = -1;
        if (i < (int)ARRAY_SIZE(spec->fds) && spec->fds[i] > 0) {
            child->fds[i] = spec->fds[i];
            child->fd_count = MAX(child->fd_count, i + 1);
        }
    }
}

int spawn_start(const struct process_spec *spec, char *const *envp, struct process_tree *tree,
                struct spawn_ends *ends, struct error *err)
{
    CLEANUP(child_release) struct child child = {.argv = spec->argv, .subreaper = !*tree->group};
    struct script_command shell;

    *ends = (struct spawn_ends){.input = -1, .output = {-1, -1}, .terminal = -1};
    child_init(&child, spec);
    child.envp = mark_environment(envp, tree);
    int r = environment_folder(spec->cwd, assigned_value(envp, "HOME"), child.cwd, err)
                ?: open_descriptors(spec, &child, ends, err);
    if (r < 0)
        return r;

    if (spec->script) {
        int number = child.fd_count++;
        int fd = child.fds[number] = child.made[number] = memfd_create("script", MFD_CLOEXEC);

        script_command_init(&shell, number, -1);
        r = fd < 0 ? -errno : script_write(fd, spec->script, number, envp);
        if (r < 0)
            return error_sys(err, r, "cannot hand the command to the shell");
        child.argv = shell.argv;
    }
    if (!environment_which(envp, spec->script ? environment_shell() : spec->program ?: child.argv[0], child.program))
        return error_set(err, ENOPKG,
                         "%.*s is not installed in this workstation, or is not in PATH",
                         SLICE_ARG(slice_of(child.argv[0])));

    pid_t pid = cgroup_spawn(*tree->group ? tree->group : NULL, run_child, &child);
    if (pid < 0 || child.failure) {
        child.entered_cwd = child.entered_cwd || pid < 0;
        return explain_failure(&child, pid < 0 ? -pid : child.failure, err);
    }
    tree->leader = pid;
    return 0;
}
