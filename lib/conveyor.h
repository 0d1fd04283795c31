/*
 * Carries bytes one way between a fiber and a thread, in a few blocks that go round. Either may be
 * the producer. Neither copies, and the faster one waits for the slower.
 */
#pragma once

#include "lib/error.h"
#include "lib/slice.h"

#include <stdatomic.h>

#define CONVEYOR_BLOCK_SIZE (256 * KIB)
#define CONVEYOR_BLOCKS 4

struct conveyor_end {
    int available; /* a semaphore: how many blocks this end may take */
    bool on_thread;
    size_t next;
};

struct conveyor {
    char *blocks;
    size_t lengths[CONVEYOR_BLOCKS];
    struct conveyor_end producer, consumer;
    atomic_bool stopped;
    atomic_bool cut_short; /* set before the end is sent, by a producer that has failed */
};

enum conveyor_direction {
    CONVEYOR_TO_THREAD,
    CONVEYOR_FROM_THREAD,
};

int conveyor_new(enum conveyor_direction direction, struct conveyor **conveyor, struct error *err);
void conveyor_free(struct conveyor *conveyor);
DEFINE_AUTO(struct conveyor *, conveyor_free)

/* The producer fills the block that it was given, and sends it. An empty one is the end. */
int conveyor_claim(struct conveyor *conveyor, char **block);
void conveyor_send(struct conveyor *conveyor, size_t len);

/* The consumer returns each block before it takes the next. */
int conveyor_take(struct conveyor *conveyor, struct slice *block);
void conveyor_return(struct conveyor *conveyor);

/* From now on, claiming and taking fail with -EPIPE at both ends. */
void conveyor_stop(struct conveyor *conveyor);
