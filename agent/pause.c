/*
 * Holding a workstation still while it is copied. It takes signals, since those work for every
 * profile and back end, and a stopped process can still be killed.
 *
 * A shell that saw its child stop would put it in the background. So each process is stopped only
 * once its parent has, and they go on in the reverse order.
 */
#include "agent/methods.h"
#include "lib/base/fs.h"
#include "lib/linux/procfs.h"
#include "lib/protocol/control.h"

#include <signal.h>

#define INIT_PID 1
#define PROCESSES_MAX 65536
#define MARK CONTROL_RUN_FOLDER "/paused"
#define SILENCE_MAX_MS (30 * 1000)
#define ROUND_PAUSE_MS 2

/* A process that is held up in the kernel stops late, but runs no more of its own code. */
#define IN_ORDER_MS 3000
#define STOPPING_MS 4000

struct pause {
    pid_t all[PROCESSES_MAX], stopped[PROCESSES_MAX];
    size_t count;
};

static bool is_paused;

static bool runs_under_init(void)
{
    return getppid() == INIT_PID && getenv("BERTH_PROFILE");
}

/* What an engine starts, such as the relay, has its parent outside. */
static bool descends_from_init(struct procfs_stat process)
{
    while (process.parent > INIT_PID)
        if (!procfs_stat(process.parent, &process))
            return true;
    return process.parent == INIT_PID;
}

static bool is_still(const struct procfs_stat *process)
{
    return strchr("TtZX", process->state);
}

static bool parent_is_still(const struct procfs_stat *process)
{
    struct procfs_stat parent;

    return process->parent == INIT_PID || process->parent == getpid() ||
           (procfs_stat(process->parent, &parent) && is_still(&parent));
}

static void stop_once(struct pause *pause, pid_t pid)
{
    for (size_t i = 0; i < pause->count; i++)
        if (pause->stopped[i] == pid)
            return;
    if (pause->count < PROCESSES_MAX && kill(pid, SIGSTOP) == 0)
        pause->stopped[pause->count++] = pid;
}

/* Returns whether any process was still running. */
static bool stop_more(struct pause *pause, bool in_order)
{
    size_t count = procfs_list("/proc", pause->all, PROCESSES_MAX);
    struct procfs_stat process;
    bool any = false;

    for (size_t i = 0; i < count; i++) {
        if (pause->all[i] == getpid() || !procfs_stat(pause->all[i], &process) ||
            is_still(&process) || !descends_from_init(process))
            continue;
        any = true;
        if (!in_order || parent_is_still(&process))
            stop_once(pause, process.pid);
    }
    return any;
}

static int stop_all(struct pause *pause, struct error *err)
{
    int64_t began = now_ms();

    int r = fs_replace(MARK, slice_of(""), 0600, err);
    while (r == 0 && stop_more(pause, now_ms() - began < IN_ORDER_MS) &&
           now_ms() - began < STOPPING_MS)
        if ((r = fiber_sleep(ROUND_PAUSE_MS)) < 0)
            return error_sys(err, r, "cannot pause");
    return r;
}

static void continue_all(struct pause *pause)
{
    while (pause->count)
        kill(pause->stopped[--pause->count], SIGCONT);
    unlink(MARK);
}

static int await_end(struct stream *stream)
{
    for (char byte;;) {
        SCOPED_TIMEOUT(SILENCE_MAX_MS);

        ssize_t n = stream_read(stream, &byte, 1);
        if (n <= 0)
            return (int)n;
    }
}

int pause_handle(struct mcp_request *request, struct error *err)
{
    struct stream *stream = NULL;

    if (!runs_under_init())
        return error_set(err, EPERM, "only a workstation that Berth made can be paused");
    if (TAKE_VALUE(is_paused, true))
        return error_set(err, EBUSY, "it is being copied already; try again in a moment");

    AUTO_FREE struct pause *pause = NEW(struct pause);
    int r = stop_all(pause, err) ?: mcp_accept(request, &stream, err);
    bool has_held = r == 0 && await_end(stream) == 0;
    continue_all(pause);
    is_paused = false;
    if (has_held)
        stream_write_line(stream, slice_of("resumed"));
    return r;
}

void pause_recover(void)
{
    if (runs_under_init() && unlink(MARK) == 0)
        kill(-1, SIGCONT);
}
