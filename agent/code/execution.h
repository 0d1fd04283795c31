/*
 * One call's code on its way through a session. It is a job, which holds the output, so it can
 * outlast the call: waiting its turn, a slow start or a long timeout then end under job_wait.
 */
#pragma once

#include "agent/code/session.h"
#include "agent/files/path.h"

struct execution {
    /* Set by the caller. */
    bool only_check, save;
    struct buf code;
    struct path *path; /* for the filename, if one was given; from malloc */
    int64_t timeout_ms;

    /* Good once the job has ended. */
    struct job *job;
    struct answer answer;
    int64_t run_ms;
    struct buf notes; /* sentences, each on a line */
    int failure;      /* the code could not be run, for the reason in `error` */
    struct error error;

    /* The rest is for execution.c. */
    const struct language *language;
    struct budget_share share; /* for the code */
    struct turn turn;
    enum job_cause cause;
    bool has_begun;
};

/*
 * Takes an execution that came from NEW. The caller may use it until execution_release. Waits while
 * too much code is held already.
 */
void execution_start(struct execution *execution, const struct language *language,
                     const char *session_id);
void execution_release(struct execution *execution);
DEFINE_AUTO(struct execution *, execution_release)

/* Appends what validate_code says. */
void execution_describe_check(const struct execution *execution, struct buf *out);
