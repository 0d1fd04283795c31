/* Blocking work on a thread, which the fiber that asked for it waits out. */
#include "lib/fiber.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#define OFFLOAD_THREADS_MAX 16
#define OFFLOAD_STACK_SIZE (1 * MIB)

struct offload {
    int (*work)(void *);
    void *argument;
    int result;
    const struct fiber *owner;
    int done;
};

static _Thread_local const struct fiber *offload_owner;

static void *run_offload(void *argument)
{
    struct offload *offload = argument;

    offload_owner = offload->owner;
    offload->result = offload->work(offload->argument);
    eventfd_write(offload->done, 1);
    return NULL;
}

bool fiber_offload_cancelled(void)
{
    return offload_owner && fiber_is_cancelled(offload_owner);
}

static int start_thread(pthread_t *thread, struct offload *offload)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, OFFLOAD_STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all);
    int r = -pthread_create(thread, &attributes, run_offload, offload);
    pthread_attr_destroy(&attributes);
    return r;
}

int fiber_offload(int (*work)(void *), void *argument)
{
    static struct waitq thread_ended;
    static unsigned threads;
    pthread_t thread;

    SCOPED_SHIELD();
    while (threads == OFFLOAD_THREADS_MAX && fiber_wait(&thread_ended) == 0)
        continue;

    /* Out of descriptors or processes, a stalled loop is better than work that cannot be done. */
    AUTO_CLOSE int done = eventfd(0, EFD_CLOEXEC);
    struct offload offload = {work, argument, .owner = fiber_self(), .done = done};
    if (done < 0 || start_thread(&thread, &offload) < 0)
        return work(argument);

    threads++;
    fiber_wait_readable(done);
    pthread_join(thread, NULL);
    threads--;
    fiber_wake(&thread_ended);
    return offload.result;
}
