/*
 * Fibers: straight-line code on one event loop.
 *
 * One thread runs them all, and a fiber is only ever suspended inside a wait: one of the functions
 * below, or something built on them, such as a stream read. So no locks guard memory, but anything
 * shared may have changed when a wait returns.
 *
 * A wait returns 0, -ETIMEDOUT past the innermost SCOPED_TIMEOUT, or -ECANCELED. Cancellation
 * sticks: every later wait fails too, and the fiber unwinds by its ordinary error paths.
 */
#pragma once

#include "lib/base/error.h"

struct event_base;
struct fiber;

/* Fibers waiting for a condition. Zeroed is empty; it may be freed once it has been woken. */
struct waitq {
    LIST_HEAD(, fiber) waiters;
};

/* Fibers that are cancelled and waited for together. Zeroed is empty. */
struct fiber_group {
    LIST_HEAD(, fiber) members;
    size_t count;
    struct waitq shrunk;
};

/* It is handed on in the order in which it was asked for. */
struct fiber_lock {
    bool held;
    struct waitq released;
};

/* Runs `function` as the first fiber, then cancels those that remain and returns its value. */
int fiber_main(int (*function)(void *), void *argument);

/* For libraries that bring callbacks of their own. Callbacks may wake and start, but not wait. */
struct event_base *fiber_event_base(void);

/* `function` always runs, even if cancelled first. With no group, it may last as long as main. */
struct fiber *fiber_start(struct fiber_group *group, void (*function)(void *), void *argument);

struct fiber *fiber_self(void);
void fiber_cancel(struct fiber *fiber);
bool fiber_is_cancelled(const struct fiber *fiber); /* any thread may ask */
void fiber_group_cancel(struct fiber_group *group);

/* Waits until at most `count` members remain. */
int fiber_group_wait(struct fiber_group *group, size_t count);

/* Cancels the members and waits for them to end, whatever happens to the caller meanwhile. */
void fiber_group_stop(struct fiber_group *group);

/* Declare it after the data that its members use, so that they end before that is released. */
#define AUTO_GROUP CLEANUP(fiber_group_stop)

/* What a wait would return now, without waiting. */
int fiber_status(void);

/* Call in a loop that tests the condition. fiber_wake wakes every waiter. */
int fiber_wait(struct waitq *queue);
void fiber_wake(struct waitq *queue);

int fiber_wait_readable(int fd);
int fiber_wait_writable(int fd);

/* Waits for one of the signals in the 0-terminated list, and returns its number. */
int fiber_wait_signal(const int *signals);

/* For back-off and periodic work; never for a condition that something could signal. */
int fiber_sleep(int64_t ms);

/* Lets every other fiber run until it waits, with all that those wake. */
int fiber_yield(void);

/* Call once per turn of a loop that may never wait: now and then it lets the others run. */
int fiber_share(void);

int fiber_lock(struct fiber_lock *lock);
void fiber_unlock(struct fiber_lock *lock);
DEFINE_AUTO(struct fiber_lock *, fiber_unlock)

typedef int fiber_work(void *argument, struct error *err);

/*
 * Runs blocking work on a thread, and returns its value. The work must touch nothing that another
 * fiber can. It is always waited for, so long work should poll fiber_offload_cancelled().
 *
 * When no new thread can be had, as at the limit on processes, work takes turns on a spare one.
 * With no spare either, it fails without being run.
 */
int fiber_offload(fiber_work *work, void *argument, struct error *err);
bool fiber_offload_cancelled(void);

/* The same for work that waits for a peer, and so is never given the spare. */
int fiber_offload_long(fiber_work *work, void *argument, struct error *err);

/* Starts the spare thread, which is otherwise started by the first work. */
void fiber_offload_prepare(void);

/* Until the end of the block, waits fail `ms` from now at the latest. Negative sets no limit. */
#define SCOPED_TIMEOUT(ms) FIBER_SCOPE(fiber_scope_timeout(ms), __COUNTER__)

/* Until the end of the block, waits ignore cancellation and outer timeouts: for clean-up. */
#define SCOPED_SHIELD() FIBER_SCOPE(fiber_scope_shield(), __COUNTER__)

struct fiber_scope {
    int64_t deadline;
    bool shielded;
};
struct fiber_scope fiber_scope_timeout(int64_t ms);
struct fiber_scope fiber_scope_shield(void);
void fiber_scope_restore(const struct fiber_scope *outer);
#define FIBER_SCOPE(enter, n) FIBER_SCOPE_(enter, n)
#define FIBER_SCOPE_(enter, n)                                                                     \
    CLEANUP(fiber_scope_restore) UNUSED const struct fiber_scope outer_##n = enter
