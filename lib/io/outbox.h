/*
 * Lets many fibers send whole messages on one stream. Queueing never waits, so a cancelled sender
 * cannot leave half a message behind; one fiber drains the queue, and producers hold back with
 * outbox_wait_below. Zeroed is empty.
 */
#pragma once

#include "lib/io/stream.h"

struct outbox {
    struct stream *stream; /* while it is being drained */
    struct buf queued;
    uint64_t put, sent; /* all the bytes that were ever queued, and those of them that have left */
    struct waitq filled, drained;
    bool closed;
    int error;
};

void outbox_free(struct outbox *outbox);

/* Sends or queues the two parts together. Overflowing the queue fails the whole outbox. */
int outbox_put(struct outbox *outbox, struct slice first, struct slice second);

size_t outbox_backlog(const struct outbox *outbox);
int outbox_wait_below(struct outbox *outbox, size_t backlog);

/* Waits until `sent` has reached the mark. */
int outbox_wait_sent(struct outbox *outbox, uint64_t mark);

/* Lets outbox_drain return once the queue is empty. */
void outbox_close(struct outbox *outbox);

int outbox_drain(struct outbox *outbox, struct stream *stream);
