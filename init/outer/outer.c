#include "init/outer/outer.h"

#include "init/helpers/fence_self.h"
#include "init/outer/cgroups.h"
#include "init/outer/disk.h"
#include "init/outer/dns.h"
#include "init/outer/fence.h"
#include "init/outer/ids.h"
#include "init/outer/inside.h"
#include "init/outer/layers.h"
#include "init/outer/network.h"
#include "init/outer/stage.h"
#include "init/outer/system.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/linux/shrink.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define EXIT_MISUSE 2
#define EXIT_SIGNALLED 128

/* A FIFO. `run` opens it once the workstation can be entered, which is what `enter` waits for. */
#define READY "ready"
#define INIT_PID STAGE "/init.pid"
#define PID_TEXT_MAX 16

static sigset_t all_signals;

/* Passes signals to `child` until it ends, and returns its exit status as a shell would. */
static int supervise(pid_t child)
{
    for (int status;;) {
        int number = sigwaitinfo(&all_signals, NULL);

        if (number > 0 && number != SIGCHLD && !disk_handle_signal(number))
            kill(child, number);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (disk_is_watcher(ended))
                kill(child, SIGKILL);
            else if (ended == child)
                return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
            else
                dns_note_end(ended, status);
    }
}

static int open_ready(int flags, struct error *err)
{
    mkfifo(READY, 0600);
    int fd = open(READY, flags | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "cannot open " READY) : fd;
}

/* It waits for a byte on `link`, and then closes that by its exec, or sends why it could not. */
static pid_t fork_inside(int *link, struct error *err)
{
    int ends[2];
    char go;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    pid_t pid = ids_fork(INSIDE_FIRST_NAMESPACES, err);
    if (pid < 0)
        return pid;
    close(ends[pid == 0]);
    *link = ends[pid != 0];
    if (pid > 0)
        return pid;

    if (read(*link, &go, 1) == 1 && inside_boot(err) < 0)
        send(*link, err->message, strlen(err->message), 0);
    _exit(EXIT_FAILURE);
}

static int release(int link, struct error *err)
{
    if (send(link, "", 1, 0) < 0)
        return error_errno(err, "cannot start the workstation");

    *err = (struct error){""};
    ssize_t len = recv(link, err->message, sizeof(err->message) - 1, 0);
    return len == 0 ? 0 : len < 0 ? error_errno(err, "cannot start the workstation") : -EIO;
}

static int announce(pid_t init, struct error *err)
{
    AUTO_FREE char *text = xasprintf("%d", init);

    int r = fs_replace(INIT_PID, slice_of(text), 0600, err) ?: open_ready(O_RDWR, err);
    return MIN(r, 0);
}

/* Databases ask Docker for no limit, which root inside cannot grant. The cgroup's still holds. */
static void raise_locked_memory(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_cur, RLIM_INFINITY});
}

static pid_t build(const char *folder, const char *system, bool online, struct error *err)
{
    AUTO_CLOSE int link = -1;

    raise_locked_memory();
    int r = ids_check(err) ?: stage_leave_image(folder, err);
    r = r ?: cgroups_delegate(err) ?: disk_fork_watcher(err);
    pid_t init = r ?: fork_inside(&link, err);
    AUTO_CLOSE int user_namespace = init < 0 ? init : ids_map(init, err);
    if (user_namespace < 0)
        return user_namespace;

    r = stage_folders(user_namespace, err) ?: system_mount(system, folder + 1, err);
    r = r ?: online ? network_connect(init, err) : 0;
    if (r == 0)
        layers_convert();
    r = r ?: disk_start_watching(init, err);
    return r ?: release(link, err) ?: announce(init, err) ?: init;
}

/* With `fences`, the command comes after the rules, and there may be none: then this returns 0. */
static pid_t enter(const char *folder, bool fences, char *const argv[], struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(PID_TEXT_MAX);
    int64_t init;

    /* The folder is looked up again, since `run` may have changed the root meanwhile. */
    AUTO_CLOSE int ready = chdir(folder) < 0 ? -errno : open_ready(O_RDONLY, err);
    if (ready < 0 || chdir(folder) < 0 || fs_read(INIT_PID, &text, err) < 0 ||
        slice_to_int(buf_slice(&text), 2, INT32_MAX, &init) < 0)
        return error_set(err, ESRCH, "no workstation runs in this container");

    int r = fences ? fence_set(argv, err) : 0;
    while (fences && *argv)
        fences = !streq(*argv++, "--");
    return r < 0 || !*argv ? r : inside_enter((pid_t)init, argv, err);
}

static int limit(const char *folder, const char *memory, const char *cpu_quota, struct error *err)
{
    if (chdir(folder) < 0 || access(INIT_PID, F_OK) < 0)
        return error_set(err, ESRCH, "no workstation runs in this container");
    return cgroups_limit(memory, cpu_quota, err);
}

/* The folder above the bundle, for the caller to free; NULL if this program is anywhere else. */
static char *find_folder(const char *path)
{
    const char *end = path && skip_prefix(path, OUTER_FOLDER_PREFIX) ? strchr(path + 1, '/') : NULL;

    return streq(end, "/" OUTER_PROGRAM) ? slice_to_string(SLICE(path, (size_t)(end - path)))
                                         : NULL;
}

/* Whatever ends init is inside's doing, and must not pass for a boundary that cannot be built. */
static int run_workstation(const char *folder, const char *system, bool online)
{
    struct error err;

    pid_t init = build(folder, system, online, &err);
    if (init > 0) {
        shrink_process();
        int status = supervise(init);
        return status == OUTER_EXIT_NO_BOUNDARY ? EXIT_FAILURE : status;
    }
    log_line("%s: %s", init == -STAGE_EIMAGE ? "cannot use the image" : OUTER_NO_BOUNDARY,
             err.message);
    return init == -STAGE_EIMAGE ? EXIT_FAILURE : OUTER_EXIT_NO_BOUNDARY;
}

/* Takes a child to wait for, 0, or an error. */
static int finish(pid_t child, const struct error *err)
{
    if (child < 0)
        log_line("%s", err->message);
    return child > 0 ? supervise(child) : child < 0;
}

int outer_main(const char *path, int argc, char *argv[])
{
    AUTO_FREE char *folder = find_folder(path);
    const char *verb = argc < 3 ? "" : argv[1];
    struct error err;

    /* The kernel drops any signal to PID 1 that is neither handled nor blocked. */
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, NULL);
    umask(S_IWGRP | S_IWOTH);

    if (folder && !streq(program_invocation_short_name, "berth-outer"))
        return finish(enter(folder, false, argv, &err), &err);
    if (folder && (streq(verb, "enter") || streq(verb, "fence")))
        return finish(enter(folder, streq(verb, "fence"), argv + 2, &err), &err);
    if (folder && streq(verb, "limit") && argc == 4)
        return finish(limit(folder, argv[2], argv[3], &err), &err);
    if (folder && (streq(verb, "run") || streq(verb, "run-offline")) && getpid() == 1)
        return run_workstation(folder, argv[2], streq(verb, "run"));
    if (streq(verb, "fence-self") || streq(verb, "fence-and-release"))
        return finish(fence_self(argv[2], argv + 3, !streq(verb, "fence-self"), &err), &err);
    log_line("this program is for Berth's controller to start");
    return EXIT_MISUSE;
}
