#include "init/process.h"

#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/linux/cgroup.h"
#include "lib/linux/procfs.h"
#include "lib/protocol/fence.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FIRST_PASSED_FD 3
#define ANCESTORS_MAX 4096
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127

pid_t process_fork(const char *group)
{
    sigset_t none;

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;

    if (group)
        cgroup_enter(group);

    /* Not by way of glibc, which refuses the two signals that it reserves. Zero is the default. */
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, &(struct sigaction){0}, NULL, NSIG / CHAR_BIT);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

void process_detach(void)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

    setsid();
    dup2(null, STDIN_FILENO);
}

void process_pass(const int *fds, int count)
{
    int copies[PROCESS_PASSED_MAX];
    int end = FIRST_PASSED_FD + count;

    /* By way of copies, since one descriptor may sit where another is to go. */
    for (int i = 0; i < count; i++)
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, end);
    for (int i = 0; i < count; i++)
        dup2(copies[i], FIRST_PASSED_FD + i);
    closefrom(end);
}

void process_exec(const char *const argv[])
{
    execvp(argv[0], (char *const *)argv);
    log_line("cannot run %s: %s", argv[0], strerror(errno));
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

bool process_succeeds(const char *const argv[])
{
    int status;

    pid_t pid = process_fork(NULL);
    if (pid == 0) {
        int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

        dup2(null, STDOUT_FILENO);
        dup2(null, STDERR_FILENO);
        process_exec(argv);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

bool process_find_program(const char *name, char path[PATH_MAX])
{
    struct slice folder;

    for (struct slice rest = slice_of(getenv("PATH")); slice_split(&rest, ':', &folder);) {
        snprintf(path, PATH_MAX, "%.*s/%s", (int)folder.len, folder.data, name);
        if (path[0] == '/' && access(path, X_OK) == 0)
            return true;
    }
    return false;
}

const char *process_agent_path(void)
{
    static char path[PATH_MAX];
    static const char name[] = "berth-agent";

    if (!path[0] && readlink("/proc/self/exe", path, sizeof(path) - sizeof(name)) > 0)
        memcpy(strrchr(path, '/') + 1, name, sizeof(name));
    if (skip_prefix(path, FENCE_FOLDER_PREFIX))
        return "/opt/berth/berth-agent";
    return path[0] ? path : name;
}

static bool is_target(pid_t pid, bool (*spared)(pid_t session))
{
    struct procfs_stat stat;

    for (int depth = 0; depth < ANCESTORS_MAX && procfs_stat(pid, &stat); depth++) {
        if ((depth == 0 && stat.state == 'Z') || (spared && spared(stat.session)))
            return false;
        if (stat.parent == getpid())
            return true;
        pid = stat.parent;
    }
    return false;
}

int process_signal_descendants(int signal, bool (*spared)(pid_t session))
{
    AUTO(closedir) DIR *processes = opendir("/proc");
    int count = 0;
    int64_t pid;

    if (!processes)
        return 0;
    for (struct dirent *entry; (entry = readdir(processes));)
        if (slice_to_int(slice_of(entry->d_name), 2, INT_MAX, &pid) == 0 &&
            is_target((pid_t)pid, spared) && kill((pid_t)pid, signal) == 0)
            count++;
    return count;
}
