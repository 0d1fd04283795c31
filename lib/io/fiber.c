#include "lib/io/fiber.h"

#include "lib/base/log.h"
#include "lib/io/context.h"
#include "lib/io/trim.h"

#include <assert.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <signal.h>
#include <stdatomic.h>

#define NO_DEADLINE INT64_MAX
#define TURNS_BEFORE_SHARING 16
#define SIGNALS_AWAITED_MAX 8

struct fiber {
    struct context context;
    struct event resume; /* activated to wake the fiber, and its timer while it waits */
    void (*function)(void *);
    void *argument;
    struct fiber_group *group;
    struct waitq *queue;
    LIST_ENTRY(fiber) in_group, in_queue;
    struct fiber_scope scope;
    unsigned turns;
    atomic_bool cancelled;
    bool finished;
};

static struct event_base *base;
static struct context loop_context;
static struct fiber *running;
static struct fiber_group ungrouped;
static bool exiting;

static void on_resume(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct fiber *fiber = argument;

    trim_postpone();
    running = fiber;
    context_switch(&loop_context, &fiber->context);
    running = NULL;
    if (!fiber->finished)
        return;

    LIST_REMOVE(fiber, in_group);
    fiber->group->count--;
    fiber_wake(&fiber->group->shrunk);
    event_del(&fiber->resume);
    context_release(&fiber->context);
    free(fiber);
    if (exiting && ungrouped.count == 0)
        event_base_loopbreak(base);
}

static void run_fiber(void)
{
    running->function(running->argument);
    running->finished = true;
    context_exit(&loop_context);
}

static void schedule(struct fiber *fiber)
{
    if (fiber != running)
        event_active(&fiber->resume, EV_TIMEOUT, 0);
}

/* Returns to the loop until something schedules this fiber, or until `deadline`. */
static void suspend(int64_t deadline)
{
    struct fiber *self = running;

    if (deadline != NO_DEADLINE) {
        int64_t ms = MAX(deadline - now_ms(), 0);

        event_base_update_cache_time(base);
        event_add(&self->resume, &(struct timeval){ms / 1000, ms % 1000 * 1000});
    }
    self->turns = 0;
    context_switch(&self->context, &loop_context);
    event_del(&self->resume);
}

struct fiber *fiber_start(struct fiber_group *group, void (*function)(void *), void *argument)
{
    struct fiber *fiber = NEW(struct fiber);

    fiber->function = function;
    fiber->argument = argument;
    fiber->group = group ? group : &ungrouped;
    fiber->scope.deadline = NO_DEADLINE;
    fiber->cancelled = exiting;
    LIST_INSERT_HEAD(&fiber->group->members, fiber, in_group);
    fiber->group->count++;
    context_init(&fiber->context, run_fiber);
    event_assign(&fiber->resume, base, -1, 0, on_resume, fiber);
    schedule(fiber);
    return fiber;
}

struct task {
    int (*function)(void *);
    void *argument;
    int result;
};

static void run_main(void *argument)
{
    struct task *task = argument;

    task->result = task->function(task->argument);
    exiting = true;
    fiber_group_cancel(&ungrouped);
}

int fiber_main(int (*function)(void *), void *argument)
{
    struct task task = {function, argument, 0};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    base = event_base_new();
    if (!base) {
        log_line("cannot create an event loop: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    exiting = false;
    trim_start(base);
    fiber_start(NULL, run_main, &task);
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    trim_stop();
    event_base_free(TAKE_PTR(base));
    return task.result;
}

struct event_base *fiber_event_base(void)
{
    return base;
}

struct fiber *fiber_self(void)
{
    return running;
}

void fiber_cancel(struct fiber *fiber)
{
    fiber->cancelled = true;
    schedule(fiber);
}

bool fiber_is_cancelled(const struct fiber *fiber)
{
    return fiber->cancelled;
}

void fiber_group_cancel(struct fiber_group *group)
{
    struct fiber *fiber;

    LIST_FOREACH(fiber, &group->members, in_group)
        fiber_cancel(fiber);
}

int fiber_group_wait(struct fiber_group *group, size_t count)
{
    int r = 0;

    while (r == 0 && group->count > count)
        r = fiber_wait(&group->shrunk);
    return r;
}

void fiber_group_stop(struct fiber_group *group)
{
    SCOPED_SHIELD();

    while (group->count) {
        fiber_group_cancel(group);
        fiber_wait(&group->shrunk);
    }
}

int fiber_status(void)
{
    assert(running);
    if (running->cancelled && !running->scope.shielded)
        return -ECANCELED;
    if (running->scope.deadline != NO_DEADLINE && now_ms() >= running->scope.deadline)
        return -ETIMEDOUT;
    return 0;
}

int fiber_wait(struct waitq *queue)
{
    struct fiber *self = running;
    int r = fiber_status();

    if (r < 0)
        return r;
    self->queue = queue;
    LIST_INSERT_HEAD(&queue->waiters, self, in_queue);
    while (self->queue && (r = fiber_status()) == 0)
        suspend(self->scope.deadline);
    if (TAKE_PTR(self->queue))
        LIST_REMOVE(self, in_queue);
    return r;
}

void fiber_wake(struct waitq *queue)
{
    struct fiber *fiber, *oldest = NULL;

    /* Oldest first. */
    while ((fiber = LIST_FIRST(&queue->waiters))) {
        LIST_REMOVE(fiber, in_queue);
        fiber->queue = NULL;
        LIST_NEXT(fiber, in_queue) = oldest;
        oldest = fiber;
    }
    for (fiber = oldest; fiber; fiber = LIST_NEXT(fiber, in_queue))
        schedule(fiber);
}

struct watch {
    struct waitq fired;
    int source;
};

static void on_event(evutil_socket_t source, UNUSED short events, void *argument)
{
    struct watch *watch = argument;

    watch->source = source;
    fiber_wake(&watch->fired);
}

static int wait_fd(int fd, short events)
{
    struct watch watch = {0};
    struct event event;

    event_assign(&event, base, fd, events, on_event, &watch);
    int r = event_add(&event, NULL) < 0 ? -EBADF : fiber_wait(&watch.fired);
    event_del(&event);
    return r;
}

int fiber_wait_readable(int fd)
{
    return wait_fd(fd, EV_READ);
}

int fiber_wait_writable(int fd)
{
    return wait_fd(fd, EV_WRITE);
}

int fiber_wait_signal(const int *signals)
{
    struct event events[SIGNALS_AWAITED_MAX];
    struct watch watch = {0};
    size_t count;

    for (count = 0; signals[count]; count++) {
        assert(count < SIGNALS_AWAITED_MAX);
        evsignal_assign(&events[count], base, signals[count], on_event, &watch);
        event_add(&events[count], NULL);
    }
    int r = fiber_wait(&watch.fired);
    while (count)
        event_del(&events[--count]);
    return r < 0 ? r : watch.source;
}

int fiber_sleep(int64_t ms)
{
    int64_t until = now_ms() + ms;
    int r;

    while ((r = fiber_status()) == 0 && now_ms() < until)
        suspend(MIN(until, running->scope.deadline));
    return r;
}

int fiber_yield(void)
{
    suspend(0); /* a timer that is already due fires only after the loop has polled */
    return fiber_status();
}

int fiber_share(void)
{
    return ++running->turns >= TURNS_BEFORE_SHARING ? fiber_yield() : fiber_status();
}

int fiber_lock(struct fiber_lock *lock)
{
    return TAKE_VALUE(lock->held, true) ? fiber_wait(&lock->released) : 0;
}

/* It stays held for the oldest waiter, so that no newcomer can take it before that one runs. */
void fiber_unlock(struct fiber_lock *lock)
{
    struct fiber *oldest = LIST_FIRST(&lock->released.waiters);

    lock->held = oldest;
    if (!oldest)
        return;
    while (LIST_NEXT(oldest, in_queue))
        oldest = LIST_NEXT(oldest, in_queue);
    LIST_REMOVE(oldest, in_queue);
    oldest->queue = NULL;
    schedule(oldest);
}

struct fiber_scope fiber_scope_timeout(int64_t ms)
{
    struct fiber_scope outer = running->scope;

    if (ms >= 0)
        running->scope.deadline = MIN(outer.deadline, now_ms() + ms);
    return outer;
}

struct fiber_scope fiber_scope_shield(void)
{
    struct fiber_scope outer = running->scope;

    running->scope = (struct fiber_scope){NO_DEADLINE, true};
    return outer;
}

void fiber_scope_restore(const struct fiber_scope *outer)
{
    running->scope = *outer;
}
