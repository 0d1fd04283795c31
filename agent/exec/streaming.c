#include "agent/methods.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/environment.h"
#include "agent/exec/events.h"
#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/exec/table.h"
#include "agent/system/disk.h"
#include "lib/base/output.h"
#include "lib/protocol/attach.h"

#include <signal.h>
#include <sys/ioctl.h>

/* How much of a terminal's past a client that comes back to it is shown. */
#define REPLAYED_MAX (256 * KIB)
#define REDRAW_MS 100

struct attachment {
    struct job *job;
    struct stream *stream;
    bool controls; /* the client may type and signal, until another takes the job over */
    bool follows;
    bool client_gone;
    uint64_t sent[JOB_STREAMS];
    uint64_t unacknowledged;

    /* For a client that comes back to a terminal. */
    bool is_back;
    uint64_t missed; /* the size of the log at that moment */
    struct winsize size;
};

static bool is_displaced(const struct attachment *attachment)
{
    return attachment->controls && attachment->job->paced_by != attachment->sent;
}

/* A program redraws its screen only when the size changes, so for a moment that is wrong. */
static void wake_and_redraw(const struct attachment *attachment)
{
    struct winsize wrong = attachment->size;
    struct slice first_input;
    SCOPED_TIMEOUT(REDRAW_MS);

    /* One that has suspended itself has no shell to bring it back. */
    if (process_pid(attachment->job))
        killpg(process_pid(attachment->job), SIGCONT);
    wrong.ws_col--;
    ioctl(attachment->job->input.terminal, TIOCSWINSZ, &wrong);
    stream_peek(attachment->stream, &first_input);
    if (!is_displaced(attachment))
        ioctl(attachment->job->input.terminal, TIOCSWINSZ, &attachment->size);
}

static void obey(struct attachment *attachment, int type, struct slice payload)
{
    uint32_t number = attach_number(payload);

    if (type == ATTACH_STDIN) {
        attachment->unacknowledged += payload.len;
        process_write(attachment->job, payload, !payload.len, IGNORE_ERROR);
    } else if (type == ATTACH_RESIZE) {
        ioctl(attachment->job->input.terminal, TIOCSWINSZ,
              &(struct winsize){.ws_row = (uint16_t)(number >> 16), .ws_col = (uint16_t)number});
    } else if (type == ATTACH_SIGNAL && number > 0 && number < NSIG) {
        /* A command that shrugs off a broken pipe would otherwise write to nobody for ever. */
        job_signal(attachment->job, (int)number);
        if (number == SIGPIPE)
            job_signal(attachment->job, JOB_STOP);
    }
}

static void listen_to_client(void *argument)
{
    struct attachment *attachment = argument;
    AUTO_BUF struct buf payload = {0};
    int type;

    if (attachment->is_back && attachment->size.ws_col)
        wake_and_redraw(attachment);
    while ((type = attach_read(attachment->stream, &payload)) > 0 && fiber_share() == 0)
        if (attachment->controls && !is_displaced(attachment))
            obey(attachment, type, buf_slice(&payload));
    attachment->client_gone = true;
    fiber_wake(&attachment->job->changed);
}

static int send_piece(struct attachment *attachment, enum job_stream stream)
{
    AUTO_BUF struct buf bytes = {0}, mark = {0};
    uint64_t skipped = job_log_read(&attachment->job->logs[stream], &attachment->sent[stream],
                                    ATTACH_FRAME_MAX, &bytes);
    int r = 0;

    job_resume_feeds(attachment->job);
    if (skipped) {
        output_mark_gap(&mark, skipped);
        r = attach_write(attachment->stream, ATTACH_STDERR, buf_slice(&mark));
    }
    return r
               ?: attach_write(attachment->stream,
                               stream == JOB_STDOUT ? ATTACH_STDOUT : ATTACH_STDERR,
                               buf_slice(&bytes));
}

static int replay_until(struct attachment *attachment, uint64_t end, enum attach_frame type)
{
    uint64_t *sent = &attachment->sent[JOB_STDOUT];
    int r = 0;

    while (r == 0 && *sent < end) {
        AUTO_BUF struct buf bytes = {0};

        job_log_read(&attachment->job->logs[JOB_STDOUT], sent, MIN(end - *sent, ATTACH_FRAME_MAX),
                     &bytes);
        job_resume_feeds(attachment->job);
        r = attach_write(attachment->stream, type, buf_slice(&bytes)) ?: fiber_share();
    }
    return r;
}

static int replay(struct attachment *attachment)
{
    uint64_t missed = attachment->missed;

    return replay_until(attachment, missed - MIN(missed, REPLAYED_MAX), ATTACH_PAST)
               ?: replay_until(attachment, missed, ATTACH_REPLAYED);
}

/* Input that the job will never read is not acknowledged, so the client stops sending it. */
static uint64_t input_taken(const struct attachment *attachment)
{
    const struct input *input = &attachment->job->input;

    return input->fd < 0
               ? 0
               : attachment->unacknowledged - MIN(attachment->unacknowledged, input->queued.len);
}

/* Sends one frame of each kind that is due, or waits until one is. */
static int send_what_is_due(struct attachment *attachment)
{
    struct job *job = attachment->job;
    uint64_t taken = input_taken(attachment);
    bool idle = !taken;
    int r = 0;

    attachment->unacknowledged -= taken;
    if (taken)
        r = attach_write_number(attachment->stream, ATTACH_TAKEN, (uint32_t)taken);
    for (enum job_stream stream = 0; stream < JOB_STREAMS && r == 0; stream++)
        if (attachment->sent[stream] < job->logs[stream].size) {
            r = send_piece(attachment, stream);
            idle = false;
        }
    return r ?: idle ? fiber_wait(&job->changed) : fiber_share();
}

static int send_rest_and_end(struct attachment *attachment)
{
    const struct job *job = attachment->job;
    const uint64_t end[JOB_STREAMS] = {job->logs[JOB_STDOUT].size, job->logs[JOB_STDERR].size};
    AUTO_JSON cJSON *state = report_state(job);
    AUTO_FREE char *refused = job->running ? NULL : refusals_describe(&job->refusals);
    AUTO_BUF struct buf text = {0};
    int r = 0;

    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        while (r == 0 && attachment->sent[stream] < end[stream])
            r = send_piece(attachment, stream);
    if (job->running && is_displaced(attachment))
        report_add_note(state, "The same command in another terminal has taken this one over.");
    if (job->note)
        report_add_note(state, "%s", job->note);
    if (refused)
        report_add_note(state, "%s", refused);
    json_print(&text, state);
    return r ?: attach_write(attachment->stream, ATTACH_END, buf_slice(&text));
}

static bool has_more_to_follow(const struct attachment *attachment)
{
    return attachment->follows && attachment->job->running && !is_displaced(attachment);
}

static int serve(struct attachment *attachment, struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *state = report_state(attachment->job);
    AUTO_GROUP struct fiber_group listener = {0};

    JSON_SET(state, {"reattached", attachment->is_back ? json_bool(true) : NULL});
    json_print(&request->result, state);
    int r = mcp_accept(request, &attachment->stream, err);
    if (r < 0)
        return r;
    fiber_start(&listener, listen_to_client, attachment);
    r = replay(attachment);
    while (r == 0 && has_more_to_follow(attachment) && !attachment->client_gone)
        r = send_what_is_due(attachment);
    if (r < 0 || has_more_to_follow(attachment) || send_rest_and_end(attachment) < 0)
        return 0;

    /* Closing with input unread would reset the connection, and could take the last frames along.
     */
    stream_finish(attachment->stream);
    fiber_group_wait(&listener, 0);
    return 0;
}

static uint16_t dimension(const cJSON *params, const char *name)
{
    int64_t size = json_get_int(params, name, 0);

    return size > 0 && size <= UINT16_MAX ? (uint16_t)size : 0;
}

static int start_job(const cJSON *params, struct job **job, struct error *err)
{
    struct process_spec spec = {
        .command = json_get_string(params, "title"),
        .script = json_get_string(params, "command"),
        .argv = (const char *const[]){environment_shell(), NULL},
        .cwd = json_get_string(params, "cwd"),
        .env = json_get(params, "env"),
        .open_stdin = json_get_bool(params, "stdin", false),
        .tty = json_get_bool(params, "tty", false),
        .raw_tty = true,
        .rows = dimension(params, "rows"),
        .columns = dimension(params, "columns"),
    };
    AUTO_FREE char **attended = NULL;

    disk_await_room();
    const char *unsaved = NULL;
    int r = checkpoints_admit_command(&unsaved, err);
    if (r == 0 && json_get_bool(params, "attended", false))
        r = environment_build(ENVIRONMENT_TERMINAL, spec.env, &attended, err);
    spec.envp = attended;
    if ((r = r ?: process_start(&spec, job, err)) < 0)
        return r;
    (*job)->note = (*job)->note ?: xstrdup(unsaved);
    (*job)->name = xstrdup(json_get_string(params, "session"));
    events_announce(*job);
    return 0;
}

static struct job *find_session(const char *name)
{
    struct job *job = name ? table_find_latest(name) : NULL;

    return job && job->running && job->input.terminal >= 0 ? job_ref(job) : NULL;
}

/* A command outlives its client, as any job does. A terminal is hung up, unless it is a session. */
static void let_go(struct job *job)
{
    job->paced_by = NULL;
    job->end_reported = !job->running;
    job_resume_feeds(job);
    if (job->running && job->input.terminal < 0)
        process_write(job, SLICE_NONE, true, IGNORE_ERROR);
    else if (job->running && !job->name)
        job_signal(job, SIGHUP);
}

int streaming_handle_exec(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    if (!request->exchange->take_stream)
        return error_set(err, EINVAL, "berth/exec must be the first request of its connection");
    AUTO_JOB struct job *job = find_session(json_get_string(params, "session"));
    struct attachment attachment = {
        .controls = true,
        .follows = true,
        .is_back = job != NULL,
        .missed = job ? job->logs[JOB_STDOUT].size : 0,
        .size = {.ws_row = dimension(params, "rows"), .ws_col = dimension(params, "columns")},
    };
    if (!job && (r = start_job(params, &job, err)) < 0)
        return r;

    attachment.job = job;
    job->paced_by = attachment.sent;
    fiber_wake(&job->changed); /* for a client that is displaced */
    r = serve(&attachment, request, err);
    if (!is_displaced(&attachment))
        let_go(job);
    return r;
}

static int find_log(const char *name, struct job **job, struct error *err)
{
    *job = job_ref(table_find_latest(name));
    if (*job)
        return 0;
    return name ? table_find(name, job, err)
                : error_set(err, ENOENT, "no command has run since the workstation started");
}

int streaming_handle_logs(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    AUTO_JOB struct job *job = NULL;

    int r = json_parse(request->params, &params, err)
                ?: find_log(json_get_string(params, "job"), &job, err);
    if (r < 0)
        return r;
    return serve(
        &(struct attachment){.job = job, .follows = json_get_bool(params, "follow", false)},
        request, err);
}
