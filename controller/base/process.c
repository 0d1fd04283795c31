#include "controller/base/process.h"

#include "controller/base/settings.h"
#include "lib/io/fiber.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define INHERITED_VARIABLES "*SAN_OPTIONS,*SAN_SYMBOLIZER_PATH,LD_LIBRARY_PATH,SSL_CERT_DIR,TZ,PATH"
#define VARIABLES_MAX 32

static void plan_descriptors(const struct process_spec *spec, posix_spawn_file_actions_t *actions)
{
    /* By way of higher numbers, so that no source is overwritten before it has been copied. */
    int spare = PROCESS_FDS;
    for (int i = 0; i < PROCESS_FDS; i++)
        spare = MAX(spare, spec->fds[i] + 1);
    for (int i = 0; i < PROCESS_FDS; i++)
        if (spec->fds[i] > 0)
            posix_spawn_file_actions_adddup2(actions, spec->fds[i], spare + i);
    for (int i = 0; i < PROCESS_FDS; i++) {
        if (spec->fds[i] > 0)
            posix_spawn_file_actions_adddup2(actions, spare + i, i);
        else if (i <= STDERR_FILENO)
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_addclose(actions, i);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, PROCESS_FDS);
}

static int spawn(const struct process_spec *spec, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    plan_descriptors(spec, &actions);
    if (spec->cwd)
        posix_spawn_file_actions_addchdir_np(&actions, spec->cwd);

    int r = -posix_spawnp(pid, spec->argv[0], &actions, &attributes, (char *const *)spec->argv,
                          spec->env ? (char *const *)spec->env : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return r;
}

int process_start(const struct process_spec *spec, struct process *process, struct error *err)
{
    pid_t pid;

    int r = spawn(spec, &pid);
    if (r < 0)
        return error_sys(err, r, "cannot run %s", spec->argv[0]);

    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        r = error_errno(err, "cannot watch %s (that takes Linux 5.3)", spec->argv[0]);
        kill(-pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return r;
    }
    *process = (struct process){pid, pidfd};
    return 0;
}

int process_wait(struct process *process)
{
    int status = 0;

    int r = fiber_wait_readable(process->pidfd);
    if (r < 0)
        return r;
    waitpid(TAKE_VALUE(process->pid, 0), &status, 0);
    fd_close(&process->pidfd);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void process_kill(struct process *process)
{
    if (!process->pid)
        return;

    SCOPED_SHIELD();
    kill(-process->pid, SIGKILL);
    process_wait(process);
}

static void reap(void *argument)
{
    AUTO_FREE struct process *process = argument;

    process_wait(process);
    process_kill(process);
}

int process_start_connected(const struct process_spec *spec, struct error *err)
{
    AUTO_FREE struct process *process = NEW(struct process);
    struct process_spec connected = *spec;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot run %s", spec->argv[0]);
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];

    connected.fds[STDIN_FILENO] = connected.fds[STDOUT_FILENO] = theirs;
    int r = process_start(&connected, process, err);
    if (r < 0)
        return r;
    fiber_start(NULL, reap, TAKE_PTR(process));
    return TAKE_FD(ours);
}

int process_start_own(const char *verb, int input, struct process *process, struct error *err)
{
    const char *argv[] = {"/proc/self/exe", verb, NULL}, *env[VARIABLES_MAX + 1] = {0};
    int pair[2];

    for (size_t i = 0, count = 0; environ[i] && count < VARIABLES_MAX; i++) {
        AUTO_FREE char *name = slice_to_string(SLICE(environ[i], strcspn(environ[i], "=")));

        if (settings_list_has(INHERITED_VARIABLES, name))
            env[count++] = environ[i];
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return error_errno(err, "cannot make a socket");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];

    struct process_spec spec = {
        argv, env, .fds = {input, [STDERR_FILENO] = STDERR_FILENO, [PROCESS_SOCKET_FD] = theirs}};
    return process_start(&spec, process, err) ?: TAKE_FD(ours);
}

bool process_is_run_by_controller(void)
{
    int type = 0;

    getsockopt(PROCESS_SOCKET_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    return type == SOCK_SEQPACKET;
}
