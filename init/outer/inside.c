#include "init/outer/inside.h"

#include "init/outer/cgroups.h"
#include "init/outer/disk.h"
#include "init/outer/environment.h"
#include "init/outer/filter.h"
#include "init/outer/ids.h"
#include "init/outer/stage.h"
#include "init/outer/system.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/protocol/call_back.h"
#include "lib/protocol/disk.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DATA_ONLY (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)
#define EXIT_NOT_RUN 127

/* Each is either something staged, which may be missing if it is optional, or a new file system. */
static const struct place {
    const char *target, *staged, *type;
    bool optional;
} places[] = {
    {"/proc", .type = "proc"},
    {"/sys", .type = "sysfs"},
    {"/dev", .staged = STAGE "/dev"},
    {"/run", .type = "tmpfs"},
    {"/opt/berth", .staged = STAGE "/" OUTER_BUNDLE},
    {"/workspace", .staged = STAGE "/" OUTER_REPO},
    {"/home/agent", .staged = STAGE "/" OUTER_HOME},
    {"/var/lib/docker", .staged = STAGE "/" OUTER_DOCKER},
    {"/etc/hosts", .staged = STAGE "/etc/hosts"},
    {"/etc/hostname", .staged = STAGE "/etc/hostname"},
    {"/etc/resolv.conf", .staged = STAGE "/etc/resolv.conf"},
    {CALL_BACK_FOLDER, .staged = STAGE "/" OUTER_CALL_BACK, .optional = true},
    {DISK_FOLDER, .staged = STAGE "/" DISK_STAGED, .optional = true},
    {OUTER_OLD_SYSTEMS, .staged = STAGE "/" SYSTEM_OLD, .optional = true},
};

/* Returns a mount that is attached nowhere, or -1 as a system call does. */
static int take(const struct place *place)
{
    bool is_memory = streq(place->type, "tmpfs");

    if (place->staged)
        return open_tree(AT_FDCWD, place->staged,
                         OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    AUTO_CLOSE int context = fsopen(place->type, FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", place->type, 0) < 0 ||
        (is_memory && fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, DATA_ONLY & ~(is_memory ? MOUNT_ATTR_NOEXEC : 0U));
}

/*
 * The system is the workstation's own to break, and it must start even so, or nobody could mend
 * it. So whatever is in a mount's way, or in its parents', and is no folder, goes.
 */
static void make_folder(const char *path)
{
    AUTO_FREE char *parent = slice_to_string(SLICE(path, (size_t)(strrchr(path, '/') - path)));
    struct stat st;

    if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return;
    if (*parent)
        make_folder(parent);
    unlink(path);
    mkdir(path, 0755);
}

static int put(int tree, const char *target, struct error *err)
{
    bool is_file = skip_prefix(target, "/etc/");
    struct stat st;

    make_folder(is_file ? "/etc" : target);
    if (is_file && (lstat(target, &st) < 0 || !S_ISREG(st.st_mode))) {
        unlink(target);
        mknod(target, S_IFREG | 0644, 0);
    }
    if (move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
        return error_errno(err, "cannot mount %s", target);
    return 0;
}

/* The staged root is locked to its place, and a bind of it is not. */
static int change_root(struct error *err)
{
    if (mount(STAGE_ROOT, STAGE_ROOT, NULL, MS_BIND, NULL) < 0 || chdir(STAGE_ROOT) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter the workstation's root");
    return 0;
}

/* The kernel grants a new /proc and /sys only while the old ones are in sight. */
static int take_all(int trees[], struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if ((trees[i] = take(&places[i])) < 0 && !(places[i].optional && errno == ENOENT))
            return error_errno(err, "cannot prepare %s", places[i].target);
    return 0;
}

/* Nothing that was opened outside goes in, but the log. */
static int execute(char *const argv[], struct error *err)
{
    if (close_range(STDERR_FILENO + 1, ~0U, 0) < 0 || chdir("/workspace") < 0)
        return error_errno(err, "cannot start in /workspace");
    execvp(argv[0], argv);
    return error_errno(err, "cannot run %s", argv[0]);
}

static int start_init(const int trees[], struct error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(places); i++)
        if (trees[i] >= 0)
            r = put(trees[i], places[i].target, err);
    if (r < 0 || (r = cgroups_mount(err) ?: environment_restore(err)) < 0)
        return r;
    setenv(OUTER_INSIDE_VARIABLE, "1", true);
    close(STDIN_FILENO);
    if (open("/dev/null", O_RDWR) != STDIN_FILENO)
        return error_errno(err, "cannot open /dev/null");
    return execute((char *[]){"/opt/berth/berth-init", NULL}, err);
}

int inside_boot(struct error *err)
{
    int trees[ARRAY_SIZE(places)] = {0};

    /* A signal to a process group knows no pid namespace. */
    if (setsid() < 0)
        return error_errno(err, "cannot start a session");
    int r = cgroups_join(err) ?: filter_calls(err);
    if (r < 0)
        return r;

    /* The copy belongs to a lesser user namespace, so the kernel locks each mount's flags. */
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "cannot make a mount namespace");
    if ((r = ids_become_root(err) ?: take_all(trees, err) ?: change_root(err)) < 0)
        return r;

    /* The boundary stands. What fails now must not pass for a reason to do without it. */
    start_init(trees, err);
    log_line("its image or its system is broken, which recreating it mends: %s", err->message);
    _exit(EXIT_FAILURE);
}

/* Only the child is in the pid namespace, so nothing inside ever sees the host's root. */
pid_t inside_enter(pid_t init, char *const argv[], struct error *err)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, init, 0);
    sigset_t none;

    int r = filter_calls(err) ?: disk_admit_command(err);
    if (r < 0)
        return r;
    if (process < 0 || setns(process, INSIDE_FIRST_NAMESPACES | CLONE_NEWNS | CLONE_NEWCGROUP) < 0)
        return error_errno(err, "cannot enter the workstation");
    if ((r = ids_become_root(err) ?: environment_restore(err)) < 0)
        return r;

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, "cannot start %s", argv[0]) : pid;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execute(argv, err);
    log_line("%s", err->message);
    _exit(EXIT_NOT_RUN);
}
