/*
 * Jobs: work with an id, a bounded log and an end, which outlives the call that began it. Most are
 * processes (process.h). Others are fed and ended by an owner, or are run by a fiber.
 *
 * A job is counted by reference. Whatever makes or finds one gives the caller a reference, and
 * dropping it stops nothing. Everyone may read the fields of the first part of struct job.
 */
#pragma once

#include "agent/exec/input.h"
#include "agent/exec/job_log.h"
#include "agent/exec/port_watch.h"
#include "agent/exec/refusals.h"
#include "lib/io/fiber.h"
#include "lib/json/json.h"

#define JOB_ID_SIZE 320

enum job_kind {
    JOB_COMMAND, /* found by id, shown in status, and keeps the workstation from being idle */
    JOB_SERVICE, /* found by id, and no more: a service, an idle interpreter */
    JOB_PRIVATE, /* known only to those who hold it */
};

enum job_stream {
    JOB_STDOUT,
    JOB_STDERR,
    JOB_STREAMS
};

enum job_cause {
    JOB_EXITED,
    JOB_SIGNALED,
    JOB_OUT_OF_MEMORY,
    JOB_DISK_FULL,
    JOB_TIMED_OUT,
    JOB_STOPPED,
};

enum job_stop {
    STOP_NONE,
    STOP_GENTLY,
    STOP_AT_ONCE,
};

struct job {
    enum job_kind kind;
    char *command; /* for people, and perhaps cut short */
    char *name;    /* by which `berth logs` finds it; an owner may set it, from malloc */
    bool running;
    int exit_code; /* once it has ended; 128 + signal after a signal */
    int signal;
    enum job_cause cause;
    int64_t started_at; /* wall_ms */
    struct job_log logs[JOB_STREAMS];
    uint64_t reported[JOB_STREAMS]; /* where the next report starts; an owner may move it */
    struct port_watch port_watch; /* the port that it was last asked to open; an owner may set it */
    struct fiber *fiber; /* that does its work, for job_signal to cancel; an owner may set it */
    void (*stop)(struct job *job, int signal); /* or what job_signal calls. It must not wait */
    cJSON *result; /* an owner's object, which reports give in place of the output at the end */
    struct waitq changed; /* woken by output and by the end */

    /* For agent/checkpoints. */
    struct {
        uint64_t cause; /* see blame.h; 0 in a terminal */
        const char *tool;
        int64_t wrote_ms, cpu_time;
    } changes;

    /* The rest is for agent/exec alone. */
    uint64_t number;
    uint64_t announced; /* its place in the order of events, or 0 */
    unsigned references, feeds;
    int64_t started_ms, ended_ms, active_ms;
    bool end_reported, input_wait_reported, evicted, on_alternate_screen;
    char *client, *request_key, *request_digest, *note;
    struct refusals refusals;
    struct job *parent;
    struct process *process; /* NULL also once none of its processes can be left */
    enum job_stop stopping;  /* what is under way */
    bool is_process;
    bool has_leftovers; /* it has ended, and is known to have left processes behind */
    struct input input;
    struct terminal *terminal;
    const uint64_t *paced_by; /* a reader's offsets, which output may not run far ahead of */
    LIST_HEAD(, job_feed) feed_list;
    TAILQ_ENTRY(job) link, among_ended;
};

struct job *job_ref(struct job *job);
void job_unref(struct job *job);
DEFINE_AUTO(struct job *, job_unref)
#define AUTO_JOB AUTO(job_unref)

/* Stops the job if it still runs, and drops the reference. */
void job_abandon(struct job *job);
DEFINE_AUTO(struct job *, job_abandon)

/* Returns `text`. */
const char *job_id(const struct job *job, char text[JOB_ID_SIZE]);

/* Waits for the end. Bound it with SCOPED_TIMEOUT. */
int job_await(struct job *job);

/*
 * Sends a signal to every process of the job, without waiting. JOB_STOP is SIGTERM and, after a
 * grace period, SIGKILL. After JOB_STOP or SIGKILL the job ends only when all of them are gone.
 */
#define JOB_STOP 0
void job_signal(struct job *job, int signal);

/* A job with no process of ours. Its owner calls job_finish, after which `stop` is not called. */
struct job *job_open(enum job_kind kind, const char *command);

void job_append(struct job *job, enum job_stream stream, struct slice bytes);

/* From now on `parent`, which may be NULL, gets a copy of the output; first, of all that none has.
 */
void job_set_parent(struct job *job, struct job *parent);

/* Takes `fd`, and logs what can be read from it until its end, even if the job ends first. */
void job_feed(struct job *job, enum job_stream stream, int fd);

/* Logs what is waiting in the job's descriptors at this moment. */
void job_drain(struct job *job);

/* Call when the reader whose offsets are `paced_by` has moved on, or has gone. */
void job_resume_feeds(struct job *job);

/* Drains and ends the job. JOB_EXITED leaves the cause to `wait_status`, which is as waitpid's. */
void job_finish(struct job *job, int wait_status, enum job_cause cause);

/*
 * A JOB_COMMAND that is a fiber, which job_signal cancels. `work` always runs, and returns the exit
 * code or fails by the error rule, which gives exit code 1 and the message on stderr.
 */
struct job *job_start_task(const char *command,
                           int (*work)(struct job *job, void *context, struct error *err),
                           void *context);
