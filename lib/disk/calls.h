/*
 * The two system calls that watching alone cannot keep up with: fallocate, which takes a whole disk
 * in an instant, and setrlimit, which would undo the limit on the size of a file. Only their
 * arguments in registers are looked at.
 */
#pragma once

#include "lib/base/error.h"

/* io_uring can allocate too, and no filter sees that. */
enum rings {
    RINGS_REFUSED,
    RINGS_ALLOWED,
};

/*
 * From now on they wait for an answer, in this thread and all that it starts. Returns the
 * descriptor on which they arrive, or -ENOTSUP if it had to do as calls_refuse does.
 */
int calls_forward(enum rings rings, struct error *err);

/* Makes fallocate unsupported instead, so that programs write their zeros. */
int calls_refuse(enum rings rings, struct error *err);

struct held_call {
    uint64_t id;
    bool allocates, reads_limit;
    int64_t bytes;
};

/* For a descriptor that is readable. False if the caller has gone. */
bool calls_receive(int listener, struct held_call *call);

void calls_answer(int listener, const struct held_call *call, bool allowed);
