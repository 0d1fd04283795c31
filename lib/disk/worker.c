#include "lib/disk/worker.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

static void *serve(void *argument)
{
    struct worker *worker = argument;

    for (eventfd_t count;;) {
        if (eventfd_read(worker->wanted, &count) < 0)
            continue;
        worker->result = worker->compute(worker->context);
        eventfd_write(worker->done, 1);
    }
    return NULL;
}

int worker_start(struct worker *worker, int64_t (*compute)(void *context), void *context)
{
    pthread_t thread;

    *worker = (struct worker){.compute = compute,
                              .context = context,
                              .wanted = eventfd(0, EFD_CLOEXEC),
                              .done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (worker->wanted < 0 || worker->done < 0)
        return -errno;
    return -pthread_create(&thread, NULL, serve, worker);
}

void worker_ask(struct worker *worker)
{
    if (TAKE_VALUE(worker->is_busy, true))
        return;
    worker->began_ms = now_ms();
    eventfd_write(worker->wanted, 1);
}

bool worker_take(struct worker *worker, int timeout_ms, int64_t *result)
{
    eventfd_t count;

    if (!worker->is_busy)
        return false;
    if (timeout_ms)
        poll(&(struct pollfd){worker->done, POLLIN, 0}, 1, timeout_ms);
    if (eventfd_read(worker->done, &count) < 0)
        return false;
    worker->is_busy = false;
    *result = worker->result;
    return true;
}

bool worker_is_late(const struct worker *worker, int64_t allowed_ms)
{
    return worker->is_busy && now_ms() - worker->began_ms > allowed_ms;
}
