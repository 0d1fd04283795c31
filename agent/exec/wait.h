/* Waiting for a job on a client's behalf: for its end, for some output, for a port, for a prompt.
 */
#pragma once

#include "agent/exec/job.h"
#include "lib/mcp/mcp.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Which kinds of waiting for input end the wait. */
enum wait_prompt {
    WAIT_NO_PROMPT,
    WAIT_NEW_PROMPT, /* only a read that blocks, and that has not been reported */
    WAIT_ANY_PROMPT,
};

/* Zeroed waits for no time at all. */
struct wait {
    int64_t ms;
    uint16_t port;
    pcre2_code *pattern;
    enum wait_prompt prompt;

    /* Where the pattern is sought from, if not from the first byte that has not been reported. */
    bool has_start;
    uint64_t start[JOB_STREAMS];

    struct port_watch port_watch;
    enum port_state port_state;
    bool wants_input;
    char *matched; /* the line */
    uint64_t searched[JOB_STREAMS];
};

void wait_release(struct wait *wait);

/* A regular expression, to be found in output that has not been reported. */
int wait_set_pattern(struct wait *wait, const char *pattern, struct error *err);

/* The pattern is then sought only in output that is yet to come. */
void wait_skip_output(struct wait *wait, struct job *job);

/* Running out of time is no failure. A job that outlives the wait is announced as an event. */
int wait_for_job(struct wait *wait, struct job *job, struct mcp_request *request,
                 struct error *err);

/* Adds what the wait found to a RUN. */
void wait_describe(const struct wait *wait, struct job *job, cJSON *run);
