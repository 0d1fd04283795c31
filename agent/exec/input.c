#include "agent/exec/input.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>

/* One piece of any size is taken, since it is in memory already, but nothing more behind this. */
#define BACKLOG_MAX (1 * MIB)

/* A short queue needs no share, so that one job which reads nothing cannot block typing in all. */
#define ALL_QUEUES_MAX (64 * MIB)
#define SHORT_QUEUE_MAX (64 * KIB)
#define ROOM_WAIT_MS 20000

#define RETRY_MAX_MS 100

/* Apart, since ended jobs are kept by the hundred, and most never had an input. */
struct input_events {
    struct event writable, retry;
};

static struct budget all_queues = {
    .name = "memory for input that jobs have not read; stop such a job with job_stop",
    .limit = ALL_QUEUES_MAX,
};

static void free_queue(struct input *input)
{
    buf_free(&input->queued);
    budget_release(&input->share);
}

void input_close(struct input *input)
{
    if (input->events) {
        event_del(&input->events->writable);
        event_del(&input->events->retry);
    }
    free(TAKE_PTR(input->events));
    fd_close(&input->fd);
    free_queue(input);
}

static ssize_t write_some(struct input *input)
{
    if (!input->queued.len)
        return 0;
    if (input->terminal >= 0)
        return typing_write(input);

    ssize_t n = write(input->fd, input->queued.data, input->queued.len);
    return n < 0 ? -errno : n;
}

static void retry_later(struct input *input)
{
    input->retry_ms = MIN(input->retry_ms * 2 + 1, RETRY_MAX_MS);
    event_add(&input->events->retry, &(struct timeval){.tv_usec = input->retry_ms * 1000});
}

static void flush(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct input *input = argument;
    ssize_t n = write_some(input);
    bool broken = n < 0 && n != -EAGAIN && n != -EINTR && n != -EBUSY;

    if (n > 0) {
        buf_consume(&input->queued, (size_t)n);
        input->retry_ms = 0;
    }
    if (broken || (input->closing && !input->queued.len))
        input_close(input);
    else if (n == -EBUSY)
        retry_later(input);
    else if (input->queued.len)
        event_add(&input->events->writable, NULL);
    else
        free_queue(input);
    if (n != -EBUSY)
        fiber_wake(input->progress);
}

void input_start(struct input *input)
{
    if (input->fd < 0)
        return;
    fcntl(input->fd, F_SETFL, O_NONBLOCK);
    input->events = NEW(struct input_events);
    event_assign(&input->events->writable, fiber_event_base(), input->fd, EV_WRITE, flush, input);
    evtimer_assign(&input->events->retry, fiber_event_base(), flush, input);
}

int input_put(struct input *input, struct slice bytes, bool then_close)
{
    if (!input_is_open(input))
        return -EPIPE;
    if (bytes.len && (input->queued.len > BACKLOG_MAX || buf_append(&input->queued, bytes) < 0))
        return -ENOBUFS;
    input->closing = then_close;
    flush(input->fd, EV_WRITE, input);
    return 0;
}

int input_reserve(size_t queued, size_t len, struct budget_share *share, struct error *err)
{
    if (queued + len <= SHORT_QUEUE_MAX)
        return 0;
    SCOPED_TIMEOUT(ROOM_WAIT_MS);
    return budget_take(&all_queues, len, share, err);
}

void input_keep_share(struct input *input, struct budget_share *share)
{
    input->share = (struct budget_share){&all_queues, input->share.bytes + share->bytes};
    *share = (struct budget_share){0};
    if (!input->queued.len)
        free_queue(input);
}
