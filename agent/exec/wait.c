#include "agent/exec/wait.h"

#include "agent/exec/events.h"
#include "agent/exec/process.h"
#include "agent/exec/reading.h"
#include "agent/exec/report.h"
#include "agent/files/text.h"
#include "lib/base/output.h"

#define PROGRESS_INTERVAL_MS 3000
#define PROGRESS_TAIL_MAX 1024
#define PROGRESS_LINE_MAX 160

/* A match may begin this far back in output that has been searched before. */
#define SEARCH_OVERLAP (4 * KIB)
#define SEARCH_PIECE_MAX (256 * KIB)
#define MATCH_STEPS_MAX 1000000
#define MATCH_MEMORY_KIB 4096
#define MATCHED_LINE_MAX 512

/*
 * No event says that a process has begun to wait for input, so a quiet job is looked at, ever less
 * often. An event loop may have a timer about to fire, so it must have been quiet for longer.
 */
#define QUIET_BLOCKED_MS 10
#define QUIET_AMONG_OTHERS_MS 150
#define QUIET_RECHECK_MAX_MS 1000

DEFINE_AUTO(pcre2_match_data *, pcre2_match_data_free_8)
DEFINE_AUTO(pcre2_match_context *, pcre2_match_context_free_8)

void wait_release(struct wait *wait)
{
    pcre2_code_free(wait->pattern);
    free(wait->matched);
    port_watch_free(&wait->port_watch);
}

int wait_set_pattern(struct wait *wait, const char *pattern, struct error *err)
{
    PCRE2_UCHAR reason[128];
    PCRE2_SIZE position;
    int code;

    wait->pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                  PCRE2_UTF | PCRE2_MULTILINE, &code, &position, NULL);
    if (wait->pattern)
        return 0;
    pcre2_get_error_message(code, reason, sizeof(reason));
    return error_set(err, EINVAL,
                     "until_output is not a regular expression: %s at offset %zu; put a backslash "
                     "before a character that is meant literally",
                     (const char *)reason, position);
}

void wait_skip_output(struct wait *wait, struct job *job)
{
    job_drain(job);
    wait->has_start = true;
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        wait->start[stream] = job->logs[stream].size;
}

static char *line_around(struct slice text, size_t position)
{
    size_t start = position - MIN(position, MATCHED_LINE_MAX / 2);
    struct slice rest = slice_skip(text, MAX(start, text_line_start(text, position)));
    struct slice line = slice_head(rest, 0);

    slice_split(&rest, '\n', &line);
    return slice_to_string(output_head(line, MATCHED_LINE_MAX));
}

static int search_text(struct wait *wait, struct slice text, bool starts_line, struct error *err)
{
    AUTO(pcre2_match_data_free_8) pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    AUTO(pcre2_match_context_free_8) pcre2_match_context *limits = pcre2_match_context_create(NULL);

    if (!match || !limits)
        return error_sys(err, ENOMEM, "cannot search the output");
    pcre2_set_match_limit(limits, MATCH_STEPS_MAX);
    pcre2_set_heap_limit(limits, MATCH_MEMORY_KIB);
    int r = pcre2_match(wait->pattern, (PCRE2_SPTR)text.data, text.len, 0,
                        starts_line ? 0 : PCRE2_NOTBOL, match, limits);
    if (r >= 0)
        wait->matched = line_around(text, pcre2_get_ovector_pointer(match)[0]);
    else if (r != PCRE2_ERROR_NOMATCH)
        return error_set(err, EINVAL, "until_output backtracks too much; use a simpler pattern");
    return 0;
}

/* Searches one piece of the output that is new since the last time. */
static int search_stream(struct wait *wait, const struct job *job, enum job_stream stream,
                         struct error *err)
{
    uint64_t *searched = &wait->searched[stream], first = wait->start[stream];
    uint64_t offset = MAX(first, *searched - MIN(*searched, SEARCH_OVERLAP));
    bool starts_line = offset == first;
    AUTO_BUF struct buf raw = {0}, text = {0};

    job_log_read(&job->logs[stream], &offset, SEARCH_PIECE_MAX, &raw);
    /* The overlap lay before a gap, and reading stopped there. */
    if (offset <= *searched) {
        buf_clear(&raw);
        job_log_read(&job->logs[stream], &offset, SEARCH_PIECE_MAX, &raw);
    }
    *searched = offset;
    output_clean(&text, buf_slice(&raw), OUTPUT_PIPE);
    return search_text(wait, buf_slice(&text), starts_line, err);
}

static bool has_unsearched(const struct wait *wait, const struct job *job, enum job_stream stream)
{
    return wait->pattern && !wait->matched && wait->searched[stream] < job->logs[stream].size;
}

static void send_progress(const struct job *job, struct mcp_request *request)
{
    AUTO_BUF struct buf tail = {0};
    char id[JOB_ID_SIZE];

    if (!mcp_wants_progress(request))
        return;
    report_tail(job, job->logs[JOB_STDOUT].size ? JOB_STDOUT : JOB_STDERR, 0, PROGRESS_TAIL_MAX,
                &tail);

    struct slice line = slice_trim(buf_slice(&tail));
    line = output_head(slice_skip(line, text_line_start(line, line.len)), PROGRESS_LINE_MAX);
    mcp_progress(request, "job %s has run for %d s%s%.*s", job_id(job, id),
                 (int)((now_ms() - job->started_ms) / 1000), line.len ? ": " : "", SLICE_ARG(line));
}

/* When each thing that has no event of its own is next looked at. */
struct schedule {
    int64_t progress, port, prompt;
};

static bool at_prompt(const struct wait *wait, const struct job *job, struct schedule *next)
{
    int64_t now = now_ms(), quiet = now - job->active_ms;

    if (wait->prompt == WAIT_NO_PROMPT || !input_is_open(&job->input) ||
        (wait->prompt == WAIT_NEW_PROMPT && job->input_wait_reported)) {
        next->prompt = INT64_MAX;
        return false;
    }
    next->prompt = now + MIN(MAX(quiet / 2, QUIET_BLOCKED_MS), QUIET_RECHECK_MAX_MS);
    if (quiet < QUIET_BLOCKED_MS)
        return false;

    enum reading reading = reading_of(&job->input);
    return reading == READING_BLOCKED ||
           (reading == READING_AMONG_OTHERS && wait->prompt == WAIT_ANY_PROMPT &&
            quiet >= QUIET_AMONG_OTHERS_MS);
}

/* What `server &` or `docker run -d` has left behind may yet open its port, or write its line. */
static bool is_over(const struct wait *wait, const struct job *job, bool began_running)
{
    if (job->running)
        return false;
    if (job->exit_code != 0 || job->cause != JOB_EXITED)
        return true;
    if (wait->port && (process_any_alive(job) || wait->port_state == PORT_PUBLISHED ||
                       (wait->port_state == PORT_CLOSED && !began_running)))
        return false;
    return !(wait->pattern && job->feeds);
}

static void begin(struct wait *wait, const struct job *job)
{
    if (!wait->has_start)
        memcpy(wait->start, job->reported, sizeof(wait->start));
    memcpy(wait->searched, wait->start, sizeof(wait->searched));
    if (wait->port == job->port_watch.port)
        port_watch_copy(&wait->port_watch, &job->port_watch);
    else if (wait->port)
        port_watch_begin_late(&wait->port_watch, wait->port, job);
}

static int watch(struct wait *wait, struct job *job, struct mcp_request *request, struct error *err)
{
    int64_t now = now_ms(), deadline = now + tool_wait_ms(request, wait->ms);
    struct schedule next = {now + PROGRESS_INTERVAL_MS, wait->port ? now : INT64_MAX, INT64_MAX};
    bool began_running = job->running;
    int r = 0;

    begin(wait, job);
    for (; r == 0; now = now_ms()) {
        for (enum job_stream stream = 0; stream < JOB_STREAMS && r == 0; stream++)
            if (has_unsearched(wait, job, stream))
                r = search_stream(wait, job, stream, err);
        if (wait->port && (now >= next.port || !job->running)) {
            wait->port_state = port_watch_state(&wait->port_watch);
            next.port = now + LISTENING_RECHECK_MS;
        }
        wait->wants_input = at_prompt(wait, job, &next);

        bool behind =
            has_unsearched(wait, job, JOB_STDOUT) || has_unsearched(wait, job, JOB_STDERR);
        if (r < 0 || wait->matched || wait->port_state == PORT_OPEN || wait->wants_input ||
            (now >= deadline && (!behind || job->running)) ||
            (!behind && is_over(wait, job, began_running)))
            break;
        if (now >= next.progress) {
            send_progress(job, request);
            next.progress = now + PROGRESS_INTERVAL_MS;
        }
        if (behind) {
            fiber_sleep(1);
        } else {
            SCOPED_TIMEOUT(MIN(MIN(deadline, next.progress), MIN(next.port, next.prompt)) - now);
            fiber_wait(&job->changed);
        }
        if ((r = fiber_status()) < 0)
            r = error_sys(err, r, "stopped waiting for the job, which goes on");
    }
    return r;
}

int wait_for_job(struct wait *wait, struct job *job, struct mcp_request *request, struct error *err)
{
    int r = watch(wait, job, request, err);

    if (job->running || (r < 0 && !job->end_reported))
        events_announce(job);
    if (r == 0 && !wait->wants_input && now_ms() - job->active_ms >= QUIET_BLOCKED_MS)
        wait->wants_input = reading_of(&job->input) != READING_NOT;
    /* The prompt was written before the read began, but may still be on its way. */
    if (wait->wants_input)
        job_drain(job);
    return r;
}

void wait_describe(const struct wait *wait, struct job *job, cJSON *run)
{
    if (wait->pattern)
        json_set_string(run, "matched", wait->matched);
    if (wait->port)
        json_set_bool(run, "portOpen", wait->port_state == PORT_OPEN);
    port_watch_describe(&wait->port_watch, run);
    if (job->input.queued.len && wait->ms)
        report_add_note(run, "%zu bytes of input are queued until the job reads what it has.",
                        job->input.queued.len);
    if (wait->wants_input) {
        job->input_wait_reported = true;
        json_set_bool(run, "waitingForInput", true);
    } else if (job->running && wait->ms && !wait->matched && wait->port_state != PORT_OPEN) {
        report_add_note(run, "Still running: job_wait waits again, and job_stop ends it.");
    }
}
