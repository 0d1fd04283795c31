/* Bytes on their way to a job's standard input or terminal. Queueing never waits. */
#pragma once

#include "agent/exec/typing.h"
#include "lib/base/buf.h"
#include "lib/io/budget.h"

#include <event2/event_struct.h>

struct input {
    int fd; /* -1 once closed */
    bool closing;
    struct buf queued;
    struct budget_share share; /* given back once the queue is empty */
    struct typing *typing;     /* borrowed; NULL for a pipe */
    int64_t retry_ms;
    struct event writable, retry;
    struct waitq *progress; /* woken whenever bytes leave the queue */
};

/* Takes `fd`, which may be -1. */
void input_init(struct input *input, int fd, struct typing *typing, struct waitq *progress);

/* Closes it now, and forgets what is queued. */
void input_close(struct input *input);

/* Returns 0, -EPIPE if it is closed, or -ENOBUFS if too much is queued already. */
int input_put(struct input *input, struct slice bytes, bool then_close);

/* Waits for room to queue `len` bytes behind `queued`, in the memory that all inputs share. */
int input_reserve(size_t queued, size_t len, struct budget_share *share, struct error *err);

/* Takes the share of bytes that have been put. */
void input_keep_share(struct input *input, struct budget_share *share);
