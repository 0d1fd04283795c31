#include "agent/git/child.h"

#include "lib/base/fs.h"

#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define KILLED_STATUS 128

/* `output` is a descriptor, or -1 to share ours. Returns an errno, as posix_spawn does. */
static int spawn(const char *const *argv, int output, pid_t *pid)
{
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t ignored_here;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    if (output >= 0) {
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, _PATH_DEVNULL, O_RDONLY, 0);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, _PATH_DEVNULL, O_WRONLY, 0);
    }
    return posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
}

int child_run(const char *const *argv, struct buf *out, struct error *err)
{
    int ends[2] = {-1, -1}, status = 0;
    pid_t pid;

    if (out && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot run %s", argv[0]);
    int r = -spawn(argv, ends[1], &pid);
    fd_close(&ends[1]);
    if (r == 0 && out)
        fd_read_all(ends[0], out);
    fd_close(&ends[0]);
    if (r == 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        r = error_code(errno);
    if (r < 0)
        return error_sys(err, r, "cannot run %s", argv[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_STATUS + WTERMSIG(status);
}
