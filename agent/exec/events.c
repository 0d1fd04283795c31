#include "agent/exec/events.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/report.h"
#include "agent/exec/table.h"
#include "lib/base/units.h"

#define EVENT_OUTPUT_MAX (4 * KIB)

/* Nothing is queued. Each job carries the number of its latest event, and listeners catch up. */
static uint64_t last_event;
static struct waitq happened;

static void add_event(struct job *job)
{
    job->announced = ++last_event;
    fiber_wake(&happened);
    checkpoints_note_job(job);
}

void events_announce(struct job *job)
{
    if (job->kind == JOB_COMMAND && !job->announced)
        add_event(job);
}

void events_note_end(struct job *job)
{
    if (job->announced)
        add_event(job);
}

static const struct job *next_after(uint64_t event)
{
    const struct job *job, *next = NULL;

    TAILQ_FOREACH(job, &table_jobs, link)
        if (job->announced > event && (!next || job->announced < next->announced))
            next = job;
    return next;
}

static void format_event(struct buf *line, const struct job *job)
{
    AUTO_JSON cJSON *event = report_state(job);
    char time[UNITS_TEXT_SIZE];

    json_set_string(event, "event", job->running ? "job_running" : "job_ended");
    json_set_string(event, "command", job->command);
    json_set_string(event, "startedAt", units_format_time(job->started_at, time));
    for (enum job_stream stream = 0; stream < JOB_STREAMS && !job->running; stream++) {
        AUTO_BUF struct buf tail = {0};

        report_tail(job, stream, 0, EVENT_OUTPUT_MAX, &tail);
        json_set_text(event, report_stream_names[stream], buf_slice(&tail));
    }
    json_print(line, event);
    buf_putc(line, '\n');
}

static void send_events(void *argument)
{
    struct stream *stream = argument;
    uint64_t sent = 0;

    for (int r = 0; r == 0;) {
        const struct job *job = next_after(sent);
        AUTO_BUF struct buf line = {0};

        if (job) {
            sent = job->announced;
            format_event(&line, job);
        }
        r = job ? stream_write(stream, buf_slice(&line)) : fiber_wait(&happened);
    }
}

int events_handle(struct mcp_request *request, struct error *err)
{
    AUTO_GROUP struct fiber_group sender = {0};
    struct stream *stream;

    buf_printf(&request->result, "{\"epoch\":\"%s\"}", table_epoch());
    int r = mcp_accept(request, &stream, err);
    if (r < 0)
        return r;
    fiber_start(&sender, send_events, stream);
    stream_discard(stream);
    return 0;
}
