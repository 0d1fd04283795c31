/*
 * Carries bytes one way between a fiber and a thread, in a few blocks that go round. Either may be
 * the producer. Neither copies, and the faster one waits for the slower.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

#include <stdatomic.h>

#define THREAD_PIPE_BLOCK_SIZE (256 * KIB)
#define THREAD_PIPE_BLOCKS 4

struct thread_pipe_end {
    int available; /* a semaphore: how many blocks this end may take */
    bool on_thread;
    size_t next;
};

struct thread_pipe {
    char *blocks;
    size_t lengths[THREAD_PIPE_BLOCKS];
    struct thread_pipe_end producer, consumer;
    atomic_bool stopped;
    atomic_bool cut_short; /* set before the end is sent, by a producer that has failed */
};

/* Release it whether or not this succeeds. */
int thread_pipe_init(struct thread_pipe *pipe, bool thread_produces, struct error *err);
void thread_pipe_release(struct thread_pipe *pipe);

/* The producer fills the block that it was given, and sends it. An empty one is the end. */
int thread_pipe_claim(struct thread_pipe *pipe, char **block);
void thread_pipe_send(struct thread_pipe *pipe, size_t len);

/* The consumer returns each block before it takes the next. */
int thread_pipe_take(struct thread_pipe *pipe, struct slice *block);
void thread_pipe_return(struct thread_pipe *pipe);

/* From now on, claiming and taking fail with -EPIPE at both ends. */
void thread_pipe_stop(struct thread_pipe *pipe);
