/* What a client is told of a job: the RUN object. */
#pragma once

#include "agent/exec/job.h"
#include "lib/mcp/tool.h"

extern const char *const report_stream_names[JOB_STREAMS];

/* Adds a sentence to the `note` of a RUN. */
void report_add_note(cJSON *run, const char *format, ...) PRINTF(2);

/* Sets the `command` of an entry in a list: its beginning, and "..." if there is more. */
void report_set_command(cJSON *entry, const char *command);

/*
 * A RUN with the output not yet reported, cleaned and cut to `max_bytes` (0: the owner's setting).
 * A JOB_PRIVATE has no jobId. An ended job with a result gives that, with the state's fields added.
 */
cJSON *report_run(struct job *job, size_t max_bytes);

/* The same, but with only a short tail of the output while the job runs. */
cJSON *report_briefly(struct job *job);

/* RUN without its output: exitCode, timedOut, durationMs, running, jobId and cause. */
cJSON *report_state(const struct job *job);

/* Appends the cleaned end of a stream, from offset `from` at the earliest. Marks nothing. */
void report_tail(const struct job *job, enum job_stream stream, uint64_t from, size_t max_bytes,
                 struct buf *out);

/* Appends a stream's output not yet reported, as report_run would. Returns whether it was cut. */
bool report_stream(struct job *job, enum job_stream stream, size_t max_bytes, struct buf *out);

/* Waits up to `wait_ms` for the end, sending progress, and answers the call with report_run. */
int report_when_done(struct call *call, struct job *job, int64_t wait_ms, struct error *err);
