/*
 * Init's event loop. It sleeps until a descriptor is ready or a timer is due, and never ticks.
 * Callers own their watches and timers, and must take them off the loop before freeing them.
 */
#pragma once

#include "lib/base/util.h"

#include <poll.h>

/* `ready` may be called when there is nothing to do, so the descriptor must not block. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch);
    short events;
    LIST_ENTRY(watch) link;
};

struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_ms; /* 0 while it is not set */
    LIST_ENTRY(timer) link;
};

/* Sets the poll events to wait for. With 0, the watch is off the loop. */
void loop_watch(struct watch *watch, short events);

/* Takes the watch off the loop and closes its descriptor. */
void loop_close(struct watch *watch);

void loop_set_timer(struct timer *timer, int64_t delay_ms);
void loop_cancel_timer(struct timer *timer);

/* Waits for something to happen, and handles it. */
void loop_run_once(void);
