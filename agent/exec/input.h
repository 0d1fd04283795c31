/* Bytes on their way to a job's standard input or terminal. Queueing never waits. */
#pragma once

#include "agent/exec/process_tree.h"
#include "lib/io/budget.h"

struct input {
    int fd;       /* -1 once closed */
    int terminal; /* the program's side of it, which keeps it open; -1 for a pipe */
    struct process_tree *readers;
    struct waitq *progress; /* woken whenever bytes leave the queue */

    bool closing, mid_line;
    struct buf queued;
    struct budget_share share; /* given back once the queue is empty */
    int64_t retry_ms;
    struct input_events *events;

    /* For typing.c. */
    size_t line_len; /* at least as much as the kernel holds of an unfinished line */
    bool owes_end_of_piece, ended_piece;
};

/* Call once the first four members are set. */
void input_start(struct input *input);

static inline bool input_is_open(const struct input *input)
{
    return input->fd >= 0 && !input->closing;
}

/* Closes it now, and forgets what is queued. */
void input_close(struct input *input);

/* Returns 0, -EPIPE if it is closed, or -ENOBUFS if too much is queued already. */
int input_put(struct input *input, struct slice bytes, bool then_close);

/* Waits for room to queue `len` bytes behind `queued`, in the memory that all inputs share. */
int input_reserve(size_t queued, size_t len, struct budget_share *share, struct error *err);

/* Takes the share of bytes that have been put. */
void input_keep_share(struct input *input, struct budget_share *share);

/*
 * Writes the queue to a terminal, as write() does. Fails with -EBUSY if a long line must wait for
 * the program, which nothing announces.
 */
ssize_t typing_write(struct input *input);
