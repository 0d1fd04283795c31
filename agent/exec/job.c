#include "agent/exec/job.h"

#include "agent/checkpoints/blame.h"
#include "agent/exec/clients.h"
#include "agent/exec/events.h"
#include "agent/exec/process.h"
#include "agent/exec/table.h"
#include "agent/exec/terminal.h"
#include "agent/settings.h"
#include "agent/system/disk.h"
#include "lib/base/output.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define COMMAND_KEPT_MAX (4 * KIB)
#define READ_MAX (64 * KIB)

/* As much as a pipe can hold. A process that never stops writing must not keep a job from ending.
 */
#define DRAIN_MAX (1 * MIB)

#define LAST_WORDS_MAX (4 * KIB)
#define PACED_LEAD_MAX (256 * KIB)

/* A descriptor that is being logged. It holds a reference to its job. */
struct job_feed {
    struct job *job;
    enum job_stream stream;
    int fd;
    struct event readable;
    LIST_ENTRY(job_feed) link;
};

struct job *job_open(enum job_kind kind, const char *command)
{
    AUTO_BUF struct buf shown = {0};
    struct job *job = NEW(struct job);

    output_cut(&shown, slice_of(command), COMMAND_KEPT_MAX);
    job->kind = kind;
    job->command = xstrdup(buf_string(&shown));
    job->running = true;
    job->started_at = wall_ms();
    job->started_ms = job->active_ms = now_ms();
    job->references = 1;
    if (kind != JOB_SERVICE)
        refusals_watch(&job->refusals);
    job->input.fd = job->input.terminal = -1;
    table_add(job);
    blame_note_new_job(job);
    clients_note_new_job(job);
    return job;
}

struct job *job_ref(struct job *job)
{
    if (job)
        job->references++;
    return job;
}

void job_unref(struct job *job)
{
    if (!job || --job->references)
        return;
    for (int i = 0; i < JOB_STREAMS; i++)
        job_log_free(&job->logs[i]);
    refusals_unwatch(&job->refusals);
    free(job->refusals.refused);
    port_watch_free(&job->port_watch);
    process_free(job->process);
    terminal_free(job->terminal);
    job_unref(job->parent);
    cJSON_Delete(job->result);
    free(job->client);
    free(job->request_key);
    free(job->request_digest);
    free(job->note);
    free(job->name);
    free(job->command);
    free(job);
}

void job_abandon(struct job *job)
{
    if (job && job->running)
        job_signal(job, JOB_STOP);
    job_unref(job);
}

const char *job_id(const struct job *job, char text[JOB_ID_SIZE])
{
    snprintf(text, JOB_ID_SIZE, "%s%s%s-%" PRIu64, settings.job_prefix,
             *settings.job_prefix ? "-" : "", table_epoch(), job->number);
    return text;
}

int job_await(struct job *job)
{
    int r = 0;

    while (r == 0 && job->running)
        r = fiber_wait(&job->changed);
    return r;
}

void job_signal(struct job *job, int signal)
{
    if (job->process)
        process_signal(job, signal);
    else if (job->running && job->fiber)
        fiber_cancel(job->fiber);
    else if (job->running && job->stop)
        job->stop(job, signal);
}

void job_append(struct job *job, enum job_stream stream, struct slice bytes)
{
    if (job->evicted)
        return;
    job_log_append(&job->logs[stream], bytes);
    job->active_ms = now_ms();
    job->input_wait_reported = false;
    if (job->terminal && job->running)
        terminal_show(job->terminal, bytes);
    if (job->parent)
        job_append(job->parent, stream, bytes);
    fiber_wake(&job->changed);
    table_note_growth();
}

void job_set_parent(struct job *job, struct job *parent)
{
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++) {
        if (job->parent)
            job->reported[stream] = job->logs[stream].size;
        while (parent && job->reported[stream] < job->logs[stream].size) {
            AUTO_BUF struct buf bytes = {0};

            job_log_read(&job->logs[stream], &job->reported[stream], READ_MAX, &bytes);
            job_append(parent, stream, buf_slice(&bytes));
        }
    }
    job_unref(job->parent);
    job->parent = job_ref(parent);
}

static void feed_free(struct job_feed *feed)
{
    event_del(&feed->readable);
    close(feed->fd);
    LIST_REMOVE(feed, link);
    feed->job->feeds--;
    fiber_wake(&feed->job->changed);
    job_unref(feed->job);
    free(feed);
}

/* Returns how many bytes it logged. If none, the feed may be gone. */
static size_t feed_read(struct job_feed *feed)
{
    static char bytes[READ_MAX];
    ssize_t n = TEMP_FAILURE_RETRY(read(feed->fd, bytes, sizeof(bytes)));

    if (n > 0) {
        AUTO_JOB struct job *job = job_ref(feed->job);

        job_append(job, feed->stream, SLICE(bytes, (size_t)n));
        return (size_t)n;
    }
    /* A terminal ends with EIO. */
    if (n == 0 || errno != EAGAIN)
        feed_free(feed);
    return 0;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct job_feed *feed = argument;
    const struct job *job = feed->job;

    if (job->paced_by &&
        job->logs[feed->stream].size - job->paced_by[feed->stream] > PACED_LEAD_MAX)
        event_del(&feed->readable);
    else
        feed_read(feed);
}

void job_feed(struct job *job, enum job_stream stream, int fd)
{
    struct job_feed *feed = NEW(struct job_feed);

    *feed = (struct job_feed){.job = job_ref(job), .stream = stream, .fd = fd};
    job->feeds++;
    LIST_INSERT_HEAD(&job->feed_list, feed, link);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    event_assign(&feed->readable, fiber_event_base(), fd, EV_READ | EV_PERSIST, on_readable, feed);
    event_add(&feed->readable, NULL);
}

void job_resume_feeds(struct job *job)
{
    struct job_feed *feed;

    LIST_FOREACH(feed, &job->feed_list, link)
        event_add(&feed->readable, NULL);
}

void job_drain(struct job *job)
{
    for (struct job_feed *feed = LIST_FIRST(&job->feed_list), *next; feed; feed = next) {
        next = LIST_NEXT(feed, link);
        for (size_t total = 0, n = 1; n && total <= DRAIN_MAX; total += n)
            n = feed_read(feed);
    }
}

static bool blames_disk(const struct job *job)
{
    AUTO_BUF struct buf last_words = {0};

    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++) {
        const struct job_log *log = &job->logs[stream];
        uint64_t offset = log->size - MIN(log->size, LAST_WORDS_MAX);

        job_log_read(log, &offset, LAST_WORDS_MAX, &last_words);
    }
    return job->signal == SIGXFSZ || disk_is_blamed(buf_slice(&last_words));
}

/* A job may fail for reasons of its own while the workspace is full, and then gets only a note. */
static void explain_disk(struct job *job)
{
    AUTO_FREE char *words = NULL;
    enum disk_trouble trouble = disk_trouble(job->started_ms, &words);

    if (trouble == DISK_HAS_ROOM || job->note)
        return;
    bool was_hit = trouble == DISK_HAS_REFUSED || blames_disk(job);
    if (was_hit || job->exit_code)
        job->note = TAKE_PTR(words);
    if (was_hit && job->exit_code && (job->cause == JOB_EXITED || job->cause == JOB_SIGNALED))
        job->cause = JOB_DISK_FULL;
}

void job_finish(struct job *job, int wait_status, enum job_cause cause)
{
    if (!job->running)
        return;
    job_drain(job);
    refusals_unwatch(&job->refusals);
    job->running = false;
    job->ended_ms = now_ms();
    job->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    job->exit_code = job->signal ? 128 + job->signal : WEXITSTATUS(wait_status);
    if (cause == JOB_EXITED && job->fiber && fiber_is_cancelled(job->fiber))
        cause = JOB_STOPPED;
    job->cause = cause == JOB_EXITED && job->signal ? JOB_SIGNALED : cause;
    explain_disk(job);
    if (job->terminal)
        terminal_freeze(job->terminal);
    fiber_wake(&job->changed);
    events_note_end(job);
    table_note_end(job);
}

struct task {
    struct job *job;
    int (*work)(struct job *job, void *context, struct error *err);
    void *context;
};

static void run_task(void *argument)
{
    AUTO_FREE struct task *task = argument;
    AUTO_JOB struct job *job = task->job;
    struct error err;

    int r = task->work(job, task->context, &err);
    if (r < 0 && !fiber_is_cancelled(job->fiber)) {
        job_append(job, JOB_STDERR, slice_of(err.message));
        job_append(job, JOB_STDERR, slice_of("\n"));
    }
    job_finish(job, W_EXITCODE(r < 0 ? 1 : r, 0), JOB_EXITED);
}

struct job *job_start_task(const char *command,
                           int (*work)(struct job *job, void *context, struct error *err),
                           void *context)
{
    struct task *task = NEW(struct task);

    refusals_read();
    *task = (struct task){job_open(JOB_COMMAND, command), work, context};
    task->job->fiber = fiber_start(NULL, run_task, task);
    return job_ref(task->job);
}
