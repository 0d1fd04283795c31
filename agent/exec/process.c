#include "agent/exec/process.h"

#include "agent/exec/environment.h"
#include "agent/exec/refusals.h"
#include "agent/exec/standby.h"
#include "agent/exec/terminal.h"
#include "agent/system/disk.h"
#include "lib/base/units.h"
#include "lib/linux/procfs.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <signal.h>
#include <sys/wait.h>

#define RUNNING_MAX 512
#define STOP_GRACE_MS 1500

/* A process that is stuck in the kernel may never die. */
#define KILL_TIMEOUT_MS 10000

/* Only cgroup v2 can announce that a group is empty, so a stop asks, ever less often. */
#define RECHECK_MAX_MS 50

/* A job that succeeds sooner than this is not asked whether it ran into a limit. */
#define LIMITS_UNLIKELY_MS 20

#define MEMBERS_MAX 4096

struct process {
    struct process_tree tree;
    bool is_script;
    int64_t timeout_ms;
    int wait_status;
    int last_signal; /* sent at a client's request */
    struct waitq changed;
    LIST_ENTRY(process) link;
};

static LIST_HEAD(, process) unreaped;
static size_t running_count;
bool process_winding_down;

/* Orphans come here too, when the agent is a container's first process. */
static void reap(UNUSED evutil_socket_t signal, UNUSED short events, UNUSED void *argument)
{
    struct process *process;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        LIST_FOREACH(process, &unreaped, link)
            if (process->tree.leader == pid)
                break;
        if (!process)
            continue;
        LIST_REMOVE(process, link);
        process->tree.leader = 0;
        process->wait_status = status;
        fiber_wake(&process->changed);
    }
}

static void start_reaping(void)
{
    static struct event child_ended;

    if (event_initialized(&child_ended))
        return;
    evsignal_assign(&child_ended, fiber_event_base(), SIGCHLD, reap, NULL);
    event_add(&child_ended, NULL);
}

/* Sends `signal` until the tree is gone. False if time runs out, or a harder stop is wanted. */
static bool await_tree_exit(struct job *job, int signal, int64_t timeout_ms)
{
    struct process *process = job->process;
    int64_t deadline = now_ms() + timeout_ms;

    for (int64_t pause = 1; process_tree_signal(&process->tree, signal) || process->tree.leader;
         pause = MIN(pause * 2, RECHECK_MAX_MS)) {
        if (now_ms() >= deadline || (signal != SIGKILL && job->stopping == STOP_AT_ONCE))
            return false;
        SCOPED_TIMEOUT(pause);
        fiber_wait(&process->changed);
    }
    return true;
}

static void stop_tree(struct job *job)
{
    struct process *process = job->process;
    SCOPED_SHIELD();

    if (job->stopping != STOP_AT_ONCE) {
        process_tree_signal(&process->tree, SIGTERM);
        /* An interactive shell ignores SIGTERM, and a stopped process acts on nothing. */
        if (job->input.terminal >= 0)
            process_tree_signal(&process->tree, SIGHUP);
        process_tree_signal(&process->tree, SIGCONT);
    }
    if (!await_tree_exit(job, 0, STOP_GRACE_MS))
        await_tree_exit(job, SIGKILL, KILL_TIMEOUT_MS);
    job->stopping = STOP_NONE;
}

/*
 * A shell passes on its last command's death as 128 + the signal. SIGHUP is left out, since git
 * exits with 129 when it is misused.
 */
static int see_through_shell(int status)
{
    static const int deadly[] = {SIGINT,  SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,  SIGFPE,
                                 SIGKILL, SIGSEGV, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS};

    for (size_t i = 0; i < ARRAY_SIZE(deadly); i++)
        if (status == W_EXITCODE(128 + deadly[i], 0))
            return W_EXITCODE(0, deadly[i]);
    return status;
}

/* Leaves a note if a limit was hit, and returns whether the lack of memory is why the job failed.
 */
static bool explain_limits(struct job *job, int status)
{
    struct process_tree *tree = &job->process->tree;
    char size[UNITS_TEXT_SIZE];
    int64_t used, limit = 0;

    if (status == 0 && now_ms() - job->started_ms < LIMITS_UNLIKELY_MS)
        return false;

    struct cgroup_events events = process_tree_events(tree);
    /* Without a cgroup of its own, the kill may have been another job's. */
    if (events.oom_kills > 0 && (*tree->group || status == W_EXITCODE(0, SIGKILL))) {
        cgroup_memory(&used, &limit);
        free(job->note);
        job->note = xasprintf("The kernel killed a process of this job because the workspace ran "
                              "out of memory (its limit is %s).",
                              units_format_size(limit, size));
        return status != 0;
    }
    if (events.refused_forks > 0 && !job->note)
        job->note = xstrdup("The workspace reached its limit of processes, so forks were refused.");
    return false;
}

static void finish(struct job *job, enum job_cause cause)
{
    struct process *process = job->process;
    int status =
        process->is_script ? see_through_shell(process->wait_status) : process->wait_status;

    if (process->tree.leader) {
        LIST_REMOVE(process, link);
        process->tree.leader = 0;
        status = W_EXITCODE(0, SIGKILL);
    }
    if (explain_limits(job, status) && cause == JOB_EXITED)
        cause = JOB_OUT_OF_MEMORY;
    if (cause == JOB_EXITED && WIFSIGNALED(status) && WTERMSIG(status) == process->last_signal)
        cause = JOB_STOPPED;
    input_close(&job->input);
    fd_close(&job->input.terminal);
    running_count--;
    job_finish(job, status, cause);
}

/* Ended jobs are kept by the hundred. One whose cgroup is empty has no use for its process. */
static void look_for_leftovers(struct job *job)
{
    if (!job->process || !*job->process->tree.group)
        return;
    job->has_leftovers = !process_tree_retire(&job->process->tree);
    if (!job->has_leftovers && !job->stopping)
        process_free(TAKE_PTR(job->process));
}

static void supervise(void *argument)
{
    AUTO_JOB struct job *job = argument;
    struct process *process = job->process;
    enum job_cause cause = JOB_EXITED;
    int r = 0;

    {
        SCOPED_TIMEOUT(process->timeout_ms ?: -1);
        while (r == 0 && process->tree.leader && !job->stopping)
            r = fiber_wait(&process->changed);
    }
    if (process->tree.leader)
        cause = r == -ETIMEDOUT ? JOB_TIMED_OUT : JOB_STOPPED;
    if (process->tree.leader || job->stopping)
        stop_tree(job);
    finish(job, cause);

    /* The reply goes out first. */
    fiber_sleep(1);
    look_for_leftovers(job);
}

static void stop_leftovers(void *argument)
{
    AUTO_JOB struct job *job = argument;

    stop_tree(job);
    look_for_leftovers(job);
    job_drain(job);
    fiber_wake(&job->changed);
}

void process_signal(struct job *job, int signal)
{
    struct process *process = job->process;

    if (signal != JOB_STOP && signal != SIGKILL) {
        process->last_signal = signal;
        process_tree_signal(&process->tree, signal);
        return;
    }
    if (!job->running && !job->stopping)
        fiber_start(NULL, stop_leftovers, job_ref(job));
    job->stopping = MAX(job->stopping, signal == SIGKILL ? STOP_AT_ONCE : STOP_GENTLY);
    fiber_wake(&process->changed);
}

static struct job *open_job(const struct process_spec *spec)
{
    AUTO_BUF struct buf words = {0};

    for (const char *const *word = spec->argv; word && *word; word++)
        buf_printf(&words, "%s%s", words.len ? " " : "", *word);
    return job_open(spec->kind, spec->command ?: spec->script ?: buf_string(&words));
}

static void answer_terminal(struct slice bytes, void *argument)
{
    input_put(argument, bytes, false);
}

static void adopt_ends(struct job *job, const struct process_spec *spec, struct spawn_ends *ends)
{
    job->input = (struct input){TAKE_FD(ends->input), TAKE_FD(ends->terminal), &job->process->tree,
                                .progress = &job->changed};
    input_start(&job->input);
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        if (ends->output[stream] >= 0)
            job_feed(job, stream, TAKE_FD(ends->output[stream]));
    if (spec->tty && !spec->raw_tty)
        job->terminal = terminal_new(spec->rows ?: TERMINAL_ROWS, spec->columns ?: TERMINAL_COLUMNS,
                                     answer_terminal, &job->input);
    if (spec->input.data)
        process_write(job, spec->input, !spec->open_stdin && !spec->tty, IGNORE_ERROR);
}

int process_start(const struct process_spec *spec, struct job **started, struct error *err)
{
    AUTO_FREE char **built = NULL;

    int r = spec->envp
                ? 0
                : environment_build(spec->tty ? ENVIRONMENT_TERMINAL : ENVIRONMENT_UNATTENDED,
                                    spec->env, &built, err);
    if (r < 0)
        return r;
    if (process_winding_down)
        return error_set(err, ESHUTDOWN,
                         "the workstation is shutting down, so nothing was run; try again shortly");
    if (running_count >= RUNNING_MAX)
        return error_set(err, EAGAIN, "%d jobs are running already; stop some with job_stop",
                         RUNNING_MAX);

    CLEANUP(spawn_ends_close) struct spawn_ends ends;
    char *const *envp = spec->envp ?: built;
    struct process_tree tree;
    disk_note_work();
    start_reaping();
    refusals_read();
    if (!standby_take(spec, envp, &tree, &ends)) {
        process_tree_init(&tree);
        process_tree_reset_events(&tree);
        r = spawn_start(spec, envp, &tree, &ends, err);
    }
    if (r < 0) {
        process_tree_free(&tree);
        return r;
    }

    struct job *job = open_job(spec);
    job->parent = job_ref(spec->parent);
    job->is_process = true;
    job->process = NEW(struct process);
    job->process->tree = tree;
    job->process->is_script = spec->script;
    job->process->timeout_ms = spec->timeout_ms;
    LIST_INSERT_HEAD(&unreaped, job->process, link);
    running_count++;
    adopt_ends(job, spec, &ends);
    fiber_start(NULL, supervise, job_ref(job));
    standby_prepare(spec);
    *started = job;
    return 0;
}

int process_run(const struct process_spec *spec, struct job **ended, struct error *err)
{
    AUTO(job_abandon) struct job *job = NULL;

    int r = process_start(spec, &job, err);
    if (r < 0)
        return r;
    r = job_await(job);
    if (r < 0)
        return error_sys(err, r, "stopped waiting for %.*s", SLICE_ARG(slice_of(job->command)));
    *ended = TAKE_PTR(job);
    return 0;
}

int process_open(struct process_spec spec, struct job **job, struct stream **stream,
                 struct error *err)
{
    AUTO_CLOSE int theirs = spec.fds[STDOUT_FILENO] = stream_pair(stream);

    if (theirs < 0)
        return error_sys(err, theirs, "cannot run %s", spec.argv[0]);
    if (spec.open_stdin)
        spec.fds[STDIN_FILENO] = theirs;
    return process_start(&spec, job, err);
}

int process_capture(const struct process_spec *spec, struct job **job, struct buf *out,
                    struct error *err)
{
    AUTO_STREAM struct stream *output = NULL;

    int r = process_open(*spec, job, &output, err);
    if (r == 0 && (r = stream_read_all(output, out) ?: job_await(*job)) < 0)
        return error_sys(err, r, "%s did not finish", spec->argv[0]);
    return r;
}

void process_wind_down(void)
{
    process_winding_down = true;
    standby_dismiss();
}

void process_free(struct process *process)
{
    if (process)
        process_tree_free(&process->tree);
    free(process);
}

pid_t process_pid(const struct job *job)
{
    return job->process ? job->process->tree.leader : 0;
}

bool process_any_alive(const struct job *job)
{
    pid_t one;

    return job->process && process_tree_members(&job->process->tree, &one, 1);
}

bool process_has_member(const struct job *job, pid_t pid)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, MEMBERS_MAX, sizeof(*pids));
    size_t count = job->process ? process_tree_members(&job->process->tree, pids, MEMBERS_MAX) : 0;

    for (size_t i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

int64_t process_cpu_time(const struct job *job)
{
    AUTO_FREE pid_t *pids = xreallocarray(NULL, MEMBERS_MAX, sizeof(*pids));
    size_t count = job->process ? process_tree_members(&job->process->tree, pids, MEMBERS_MAX) : 0;
    int64_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += procfs_cpu_time(pids[i]);
    return total;
}

int process_write(struct job *job, struct slice bytes, bool then_close, struct error *err)
{
    if (!input_is_open(&job->input))
        return error_set(err, EPIPE,
                         "this job's standard input is closed; to type into a command, start it "
                         "with tty or open_stdin");
    if (input_put(&job->input, bytes, then_close && job->input.terminal < 0) < 0)
        return error_set(err, ENOBUFS,
                         "the job has not read its earlier input yet, so none of this was sent");
    if (bytes.len)
        job->input.mid_line = !slice_ends_with(bytes, "\n") && !slice_ends_with(bytes, "\r");
    job->active_ms = now_ms();
    job->input_wait_reported = false;

    /* A terminal has no end, only Ctrl-D. In the middle of a line, the first just sends the line.
     */
    if (then_close && job->input.terminal >= 0)
        input_put(&job->input, slice_of(TAKE_VALUE(job->input.mid_line, false) ? "\4\4" : "\4"),
                  false);
    return 0;
}
