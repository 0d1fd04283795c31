/* A thread that computes one number when asked, for a caller that may never be kept waiting. */
#pragma once

#include "lib/base/util.h"

#include <stdatomic.h>

struct worker {
    int64_t (*compute)(void *context);
    void *context;
    int done; /* readable once there is a result */
    bool is_busy;
    int64_t began_ms;

    int wanted;
    _Atomic int64_t result;
};

/* The thread lasts as long as the process. Returns 0 or a negative errno. */
int worker_start(struct worker *worker, int64_t (*compute)(void *context), void *context);

/* Does nothing while the last result has not been taken. */
void worker_ask(struct worker *worker);

bool worker_take(struct worker *worker, int timeout_ms, int64_t *result);

bool worker_is_late(const struct worker *worker, int64_t allowed_ms);
