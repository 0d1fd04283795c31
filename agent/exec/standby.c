#include "agent/exec/standby.h"

#include "agent/exec/environment.h"
#include "agent/exec/script.h"
#include "agent/settings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define UNUSED_MAX_MS (120 * 1000)
#define EXIT_TIMEOUT_MS 1000

/* A quick command answers before the next shell competes for a CPU, unless more are on its heels.
 */
#define HEAD_START_MS 3
#define BACK_TO_BACK_MS 10

/* The shell reads its script, from memory, once the gate has reached its end. */
#define SCRIPT_FD 3
#define GATE_FD 4

struct standby {
    struct buf surroundings;
    struct process_tree tree;
    struct spawn_ends ends;
    int script, gate;
    bool taken;
    struct waitq settled;
};

static struct standby *waiting;
static bool is_preparing, is_back_to_back;

static bool is_plain(const struct process_spec *spec)
{
    static const int no_fds[ARRAY_SIZE(spec->fds)];

    return spec->kind == JOB_COMMAND && spec->script && !spec->cwd && !spec->tty &&
           !spec->input.data && !spec->open_stdin &&
           memcmp(spec->fds, no_fds, sizeof(no_fds)) == 0 && environment_shell_is_bash();
}

/* All that a shell takes in as it starts and that can differ from one command to the next. */
static void describe_surroundings(struct buf *out, char *const *envp)
{
    struct stat folder = {0};

    stat(settings.workspace_dir, &folder);
    const uint64_t facts[] = {folder.st_dev, folder.st_ino, folder.st_mode};
    buf_append(out, SLICE(facts, sizeof(facts)));
    for (; *envp; envp++)
        buf_append(out, SLICE(*envp, strlen(*envp) + 1));
}

/* Anything in the workstation may have killed or stopped it. */
static bool is_ready(const struct standby *standby, char *const *envp)
{
    AUTO_BUF struct buf wanted = {0};
    siginfo_t change = {0};

    describe_surroundings(&wanted, envp);
    return slice_equal(buf_slice(&wanted), buf_slice(&standby->surroundings)) &&
           waitid(P_PID, (id_t)standby->tree.leader, &change,
                  WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           change.si_pid == 0;
}

void standby_dismiss(void)
{
    if (waiting)
        fiber_wake(&TAKE_PTR(waiting)->settled);
}

bool standby_take(const struct process_spec *spec, char *const *envp, struct process_tree *tree,
                  struct spawn_ends *ends)
{
    struct standby *standby = waiting;

    if (!standby || !is_plain(spec))
        return false;
    standby_dismiss();
    standby->taken = is_ready(standby, envp) &&
                     script_write(standby->script, spec->script, SCRIPT_FD, envp) == 0;
    if (!standby->taken)
        return false;
    process_tree_reset_events(&standby->tree);
    fd_close(&standby->gate);
    *tree = standby->tree;
    *ends = standby->ends;
    return true;
}

static void standby_free(struct standby *standby)
{
    if (!standby->taken) {
        spawn_ends_close(&standby->ends);
        process_tree_free(&standby->tree);
    }
    fd_close(&standby->gate);
    fd_close(&standby->script);
    buf_free(&standby->surroundings);
    free(standby);
}
DEFINE_AUTO(struct standby *, standby_free)

static void dismiss(struct standby *standby)
{
    SCOPED_SHIELD();
    SCOPED_TIMEOUT(EXIT_TIMEOUT_MS);

    standby->tree.leader = 0; /* it may have been reaped, and its number used again */
    if (ftruncate(standby->script, 0) < 0)
        process_tree_signal(&standby->tree, SIGKILL);
    fd_close(&standby->gate);
    if (fiber_wait_readable(standby->ends.output[JOB_STDOUT]) < 0)
        process_tree_signal(&standby->tree, SIGKILL);

    /* It leaves its cgroup a moment after it has closed its output. */
    while (!process_tree_retire(&standby->tree) && fiber_sleep(1) == 0)
        continue;
}

static bool start_shell(struct standby *standby, char *const *envp)
{
    struct script_command shell;
    int gate[2];

    standby->script = memfd_create("script", MFD_CLOEXEC);
    if (standby->script < 0 || pipe2(gate, O_CLOEXEC) < 0)
        return false;

    AUTO_CLOSE int shells_gate = gate[0];
    standby->gate = gate[1];
    describe_surroundings(&standby->surroundings, envp);
    script_command_init(&shell, SCRIPT_FD, GATE_FD);
    process_tree_init(&standby->tree);

    struct process_spec early = {.argv = shell.argv,
                                 .program = environment_shell(),
                                 .fds = {[SCRIPT_FD] = standby->script, [GATE_FD] = shells_gate}};
    return spawn_start(&early, envp, &standby->tree, &standby->ends, IGNORE_ERROR) == 0;
}

static void await_command(struct standby *standby)
{
    SCOPED_TIMEOUT(UNUSED_MAX_MS);

    waiting = standby;
    fiber_wait(&standby->settled);
    if (waiting == standby)
        waiting = NULL;
}

static void keep(UNUSED void *unused)
{
    AUTO(standby_free) struct standby *standby = NEW(struct standby);
    AUTO_FREE char **envp = NULL;

    *standby = (struct standby){.ends = {-1, {-1, -1}, -1}, .script = -1, .gate = -1};
    int r = is_back_to_back ? fiber_yield() : fiber_sleep(HEAD_START_MS);
    r = r ?: environment_build(ENVIRONMENT_UNATTENDED, NULL, &envp, IGNORE_ERROR);
    is_preparing = false;

    /* BASH_ENV names a file that the shell would run too early. */
    if (r != 0 || process_winding_down || assigned_value(envp, "BASH_ENV") ||
        !start_shell(standby, envp))
        return;
    await_command(standby);
    if (!standby->taken)
        dismiss(standby);
}

void standby_prepare(const struct process_spec *spec)
{
    static int64_t previous;
    int64_t now = now_ms();

    is_back_to_back = now - TAKE_VALUE(previous, now) < BACK_TO_BACK_MS;
    if (!waiting && is_plain(spec) && !TAKE_VALUE(is_preparing, true))
        fiber_start(NULL, keep, NULL);
}

bool standby_is(pid_t pid)
{
    return waiting && waiting->tree.leader == pid;
}
