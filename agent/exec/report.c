#include "agent/exec/report.h"

#include "agent/exec/events.h"
#include "agent/exec/excerpt.h"
#include "agent/exec/terminal.h"
#include "agent/exec/wait.h"
#include "agent/settings.h"
#include "lib/base/escape.h"
#include "lib/protocol/job_result.h"

#include <inttypes.h>

#define SHORT_TAIL_MAX (4 * KIB)
#define COMMAND_SHOWN_MAX 200

/* How far back from the end of a growing log to look for something half written. */
#define UNFINISHED_MAX 256

const char *const report_stream_names[JOB_STREAMS] = {"stdout", "stderr"};

void report_add_note(cJSON *run, const char *format, ...)
{
    const char *earlier = json_get_string(run, "note");
    va_list args;

    va_start(args, format);
    AUTO_FREE char *sentence = xvasprintf(format, args);
    va_end(args);
    json_set_format(run, "note", "%s%s%s", earlier ?: "", earlier ? " " : "", sentence);
}

void report_set_command(cJSON *entry, const char *command)
{
    struct slice head = output_head(slice_of(command), COMMAND_SHOWN_MAX);

    json_set_format(entry, "command", "%.*s%s", (int)head.len, command,
                    command[head.len] ? "..." : "");
}

/* For the caller to free. */
static char *name_cause(const struct job *job)
{
    static const char *const names[] = {[JOB_OUT_OF_MEMORY] = "out_of_memory",
                                        [JOB_DISK_FULL] = "disk_full",
                                        [JOB_TIMED_OUT] = "timeout",
                                        [JOB_STOPPED] = "stopped"};

    if (job->cause != JOB_SIGNALED)
        return xstrdup(names[job->cause]);
    return sigabbrev_np(job->signal) ? xasprintf("signal:SIG%s", sigabbrev_np(job->signal))
                                     : xasprintf("signal:%d", job->signal);
}

/* `texts` has one for each stream. It and `refused` may be NULL. */
static void write_result(cJSON *run, const struct job *job, const struct buf *texts,
                         const char *refused)
{
    AUTO_FREE char *cause = name_cause(job);
    char id[JOB_ID_SIZE];
    struct job_result result = {
        .id = job->kind == JOB_PRIVATE ? NULL : job_id(job, id),
        .running = job->running,
        .exit_code = job->exit_code,
        .duration_ms = (job->running ? now_ms() : job->ended_ms) - job->started_ms,
        .cause = cause,
        .refused = refused,
    };

    for (enum job_stream stream = 0; texts && stream < JOB_STREAMS; stream++)
        result.output[stream] = buf_slice(&texts[stream]);
    job_result_write(&result, run);
}

cJSON *report_state(const struct job *job)
{
    cJSON *run = cJSON_CreateObject();

    write_result(run, job, NULL, NULL);
    return run;
}

/* Where the log ends, less a character or an escape sequence that is still being written. */
static uint64_t complete_end(const struct job *job, enum job_stream stream, uint64_t from)
{
    const struct job_log *log = &job->logs[stream];
    uint64_t offset = MAX(from, log->size - MIN(log->size, UNFINISHED_MAX));
    AUTO_BUF struct buf last = {0};

    if (!job->running && !job->feeds)
        return log->size;
    job_log_read(log, &offset, UNFINISHED_MAX, &last);
    return log->size - (last.len - escape_trim_end(buf_slice(&last)).len);
}

void report_tail(const struct job *job, enum job_stream stream, uint64_t from, size_t max_bytes,
                 struct buf *out)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = {0};

    excerpt_take(&excerpt, &job->logs[stream], from, complete_end(job, stream, from), max_bytes,
                 job->terminal ? OUTPUT_TERMINAL : OUTPUT_PIPE);
    excerpt_format(&excerpt, max_bytes, false, out);
}

static void take_unreported(struct job *job, enum job_stream stream, size_t max_bytes,
                            struct excerpt *excerpt)
{
    uint64_t from = job->reported[stream];
    enum output_source source = OUTPUT_PIPE;

    if (job->terminal && stream == JOB_STDOUT) {
        source = from && job->on_alternate_screen ? OUTPUT_ALTERNATE_SCREEN : OUTPUT_TERMINAL;
        job->on_alternate_screen = terminal_on_alternate_screen(job->terminal);
    }
    job->reported[stream] = complete_end(job, stream, from);
    excerpt_take(excerpt, &job->logs[stream], from, job->reported[stream], max_bytes, source);
}

bool report_stream(struct job *job, enum job_stream stream, size_t max_bytes, struct buf *out)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = {0};

    max_bytes = max_bytes ?: (size_t)settings.max_output_bytes;
    take_unreported(job, stream, max_bytes, &excerpt);
    return excerpt_format(&excerpt, max_bytes, true, out) >= 0;
}

static void explain_cut(cJSON *run, const struct job *job, enum job_stream stream, uint64_t offset)
{
    const struct job_log *log = &job->logs[stream];
    const char *name = report_stream_names[stream];

    json_set_bool(run, "truncated", true);
    if (log->dropped)
        json_set_int(run, "droppedBytes",
                     json_get_int(run, "droppedBytes", 0) + (int64_t)log->dropped);
    if (job->kind != JOB_PRIVATE)
        report_add_note(run,
                        "%s has %" PRIu64 " bytes: read the rest by job_wait with stream \"%s\" "
                        "and offset %" PRIu64 ".",
                        name, log->size, name, offset);
}

static cJSON *report_output(struct job *job, size_t max_bytes, bool with_head)
{
    const uint64_t from[JOB_STREAMS] = {job->reported[JOB_STDOUT], job->reported[JOB_STDERR]};
    struct excerpt excerpts[JOB_STREAMS] = {0};
    struct buf texts[JOB_STREAMS] = {0};
    ssize_t cut_at[JOB_STREAMS];
    cJSON *run = cJSON_CreateObject();

    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        take_unreported(job, stream, max_bytes, &excerpts[stream]);

    /* Each stream has half of the room, and whatever the other leaves of its own half. */
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++) {
        size_t share = max_bytes - MIN(excerpt_size(&excerpts[!stream]), (max_bytes + stream) / 2);

        cut_at[stream] = excerpt_format(&excerpts[stream], share, with_head, &texts[stream]);
    }
    AUTO_FREE char *refused = refusals_take(&job->refusals);
    write_result(run, job, texts, refused);
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++) {
        if (cut_at[stream] >= 0)
            explain_cut(run, job, stream, from[stream] + (uint64_t)cut_at[stream]);
        excerpt_free(&excerpts[stream]);
        buf_free(&texts[stream]);
    }
    return run;
}

static cJSON *report(struct job *job, size_t max_bytes, bool with_head)
{
    cJSON *run;

    if (job->running)
        events_announce(job);
    job->end_reported = !job->running;
    if (job->running || !job->result) {
        run = report_output(job, max_bytes, with_head);
    } else {
        run = cJSON_Duplicate(job->result, true);
        write_result(run, job, NULL, NULL);
    }
    if (job->terminal)
        terminal_describe(job->terminal, run);
    if (job->note)
        report_add_note(run, "%s", job->note);
    return run;
}

cJSON *report_run(struct job *job, size_t max_bytes)
{
    return report(job, max_bytes ?: (size_t)settings.max_output_bytes, true);
}

cJSON *report_briefly(struct job *job)
{
    if (!job->running)
        return report_run(job, 0);
    return report(job, MIN(SHORT_TAIL_MAX, (size_t)settings.max_output_bytes), false);
}

int report_when_done(struct call *call, struct job *job, int64_t wait_ms, struct error *err)
{
    CLEANUP(wait_release) struct wait wait = {.ms = wait_ms};

    int r = wait_for_job(&wait, job, call->request, err);
    if (r < 0)
        return r;
    call_set_result(call, report_run(job, 0));
    wait_describe(&wait, job, call->result);
    return 0;
}
