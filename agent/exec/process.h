/*
 * Jobs that are processes. Each has a session and a cgroup of its own, default signals and no stray
 * descriptors. The job ends when its first process does; any others live on, and may go on writing.
 *
 * The agent starts no child in any other way, since this module reaps them all.
 */
#pragma once

#include "agent/exec/job.h"
#include "lib/io/stream.h"

#define PROCESS_EXTRA_FDS_MAX 4

/* Zero is the default for every member. Nothing in it is kept or taken, descriptors included. */
struct process_spec {
    enum job_kind kind;
    const char *command;     /* what people see, if not the script or argv */
    const char *script;      /* for the shell; or else */
    const char *const *argv; /* looked up in the job's own PATH */
    const char *program;     /* what to look up, if not argv[0] */
    const char *cwd;         /* absolute, or from the workspace's folder */
    const cJSON *env;        /* an object of strings, laid over the usual environment; or else */
    char *const *envp;       /* the whole environment */
    int64_t timeout_ms;      /* then it is stopped, with the cause JOB_TIMED_OUT */

    /* Standard input is `input` and then its end, unless it is to stay open for process_write. */
    struct slice input;
    bool open_stdin;

    bool tty; /* a terminal, whose output is logged as stdout */
    uint16_t rows, columns;
    bool raw_tty; /* the terminal is a person's, so no screen is kept here */

    /* What the child gets as descriptor 0, 1, 2, 3..., where not 0. Such output is not logged. */
    int fds[3 + PROCESS_EXTRA_FDS_MAX];

    struct job *parent; /* gets a copy of the output */
};

/* May wait for the environment. Fails with -ENOPKG if argv[0] is not installed. */
int process_start(const struct process_spec *spec, struct job **job, struct error *err);

/* Starts a job and waits for its end. If the wait fails, the job is stopped. */
int process_run(const struct process_spec *spec, struct job **job, struct error *err);

/* Starts a job whose standard output is *stream. With `open_stdin`, so is its standard input. */
int process_open(struct process_spec spec, struct job **job, struct stream **stream,
                 struct error *err);

/* Runs a job, and appends its standard output to `out`. The caller abandons *job. */
int process_capture(const struct process_spec *spec, struct job **job, struct buf *out,
                    struct error *err);

/* From now on nothing starts, and process_start fails with -ESHUTDOWN. */
void process_wind_down(void);
extern bool process_winding_down;

/* The first process, which leads its group, or 0 once it has ended. */
pid_t process_pid(const struct job *job);

/* Queues bytes for an open standard input or a terminal, and then perhaps the end of input. */
int process_write(struct job *job, struct slice bytes, bool then_close, struct error *err);

/* Whether any process of the job lives at this moment, and whether `pid` is one. */
bool process_any_alive(const struct job *job);
bool process_has_member(const struct job *job, pid_t pid);

/* A number that changes whenever one of its processes runs; 0 if it has none. */
int64_t process_cpu_time(const struct job *job);

/* For job.c, which owns the struct. */
void process_signal(struct job *job, int signal);
void process_free(struct process *process);
