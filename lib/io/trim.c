#include "lib/io/trim.h"

#include "lib/io/context.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <malloc.h>

/* The program is idle after one whole period with no work. */
#define PERIOD_SECONDS 2

/* Until then malloc keeps what it has, since fresh pages cost more than filling them does. */
#define KEPT_BLOCK_MAX (4 * MIB)
#define KEPT_FREE_MAX (16 * MIB)

static LIST_HEAD(, spare_buf) spares;
static struct event timer;
static enum {
    IDLE,
    WORKING,
    QUIET
} state;

static void release_memory(void)
{
    struct spare_buf *spare;

    LIST_FOREACH(spare, &spares, link)
        if (spare->buf->len == 0 && !spare->buf->overflowed)
            buf_free(spare->buf);
    context_release_spares();
    malloc_trim(0);
}

static void start_period(void)
{
    event_add(&timer, &(struct timeval){PERIOD_SECONDS, 0});
}

static void end_period(UNUSED evutil_socket_t fd, UNUSED short events, UNUSED void *argument)
{
    state = state == WORKING ? QUIET : IDLE;
    if (state == IDLE)
        release_memory();
    else
        start_period();
}

void trim_start(struct event_base *base)
{
    /* Otherwise offloaded work gets heaps of its own, whose ends malloc_trim leaves alone. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, KEPT_BLOCK_MAX);
    mallopt(M_TRIM_THRESHOLD, KEPT_FREE_MAX);
    evtimer_assign(&timer, base, end_period, NULL);
    state = IDLE;
}

void trim_postpone(void)
{
    if (TAKE_VALUE(state, WORKING) == IDLE)
        start_period();
}

void trim_stop(void)
{
    event_del(&timer);
}

void trim_offer(struct spare_buf *spare, struct buf *buf)
{
    spare->buf = buf;
    LIST_INSERT_HEAD(&spares, spare, link);
}

void trim_withdraw(struct spare_buf *spare)
{
    LIST_REMOVE(spare, link);
}
