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

struct attachment {
    struct job *job;
    struct stream *stream;
    bool controls; /* the client may type and signal */
    bool follows;
    bool client_gone;
    uint64_t sent[JOB_STREAMS];
    uint64_t unacknowledged;
};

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

    while ((type = attach_read(attachment->stream, &payload)) > 0 && fiber_share() == 0)
        if (attachment->controls)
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
    struct refusals kept = job->refusals; /* for whoever asks after the job too */
    AUTO_FREE char *refused = job->running ? NULL : refusals_take(&kept);
    AUTO_BUF struct buf text = {0};
    int r = 0;

    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        while (r == 0 && attachment->sent[stream] < end[stream])
            r = send_piece(attachment, stream);
    if (job->note)
        report_add_note(state, "%s", job->note);
    if (refused)
        report_add_note(state, "%s", refused);
    json_print(&text, state);
    return r ?: attach_write(attachment->stream, ATTACH_END, buf_slice(&text));
}

static int serve(struct attachment *attachment, struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *state = report_state(attachment->job);
    AUTO_GROUP struct fiber_group listener = {0};

    json_print(&request->result, state);
    int r = mcp_accept(request, &attachment->stream, err);
    if (r < 0)
        return r;
    fiber_start(&listener, listen_to_client, attachment);
    while (r == 0 && attachment->follows && attachment->job->running && !attachment->client_gone)
        r = send_what_is_due(attachment);
    if (r < 0 || (attachment->follows && attachment->job->running) ||
        send_rest_and_end(attachment) < 0)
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

int streaming_handle_exec(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    AUTO_JOB struct job *job = NULL;

    int r = json_parse(request->params, &params, err);
    if (r < 0)
        return r;
    if (!request->exchange->take_stream)
        return error_set(err, EINVAL, "berth/exec must be the first request of its connection");
    struct process_spec spec = {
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
    disk_await_room();
    const char *unsaved = NULL;
    r = checkpoints_admit_command(&unsaved, err) ?: process_start(&spec, &job, err);
    if (r < 0)
        return r;
    job->note = job->note ?: xstrdup(unsaved);

    struct attachment attachment = {.job = job, .controls = true, .follows = true};
    events_announce(job);
    job->paced_by = attachment.sent;
    r = serve(&attachment, request, err);
    job->paced_by = NULL;
    job->end_reported = !job->running;
    job_resume_feeds(job);

    /* A command outlives its client, as any job does. A terminal is hung up. */
    if (job->running && spec.tty)
        job_signal(job, SIGHUP);
    else if (job->running)
        process_write(job, SLICE_NONE, true, IGNORE_ERROR);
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
