/*
 * Giving memory back. While there is work, buffers, stacks and malloc's free lists are kept for the
 * next call. Once no fiber has run for a few seconds they are released, and nothing ticks after.
 */
#pragma once

#include "lib/base/buf.h"

struct event_base;

/* For fiber.c, which reports each time that it runs a fiber. */
void trim_start(struct event_base *base);
void trim_postpone(void);
void trim_stop(void);

/* A buffer that may be freed during any wait at which it is empty. */
struct spare_buf {
    struct buf *buf;
    LIST_ENTRY(spare_buf) link;
};

void trim_offer(struct spare_buf *spare, struct buf *buf);
void trim_withdraw(struct spare_buf *spare);

/* Offers `buffer` until the end of the block. */
#define SCOPED_SPARE(buffer)                                                                       \
    CLEANUP(trim_withdraw) struct spare_buf offered_;                                              \
    trim_offer(&offered_, buffer)
