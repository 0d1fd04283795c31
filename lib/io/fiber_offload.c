/* Blocking work on a thread, which the fiber that asked for it waits out. */
#include "lib/io/fiber.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>

#define OFFLOAD_THREADS_MAX 16
#define OFFLOAD_STACK_SIZE (1 * MIB)

struct offload {
    fiber_work *work;
    void *argument;
    struct error *err;
    const struct fiber *owner;
    int done;
    int result;
};

/* Started in good times, for when the limit on processes or descriptors allows no other. */
static struct {
    bool started;
    struct fiber_lock lock;
    sem_t has_work;
    struct offload *offload;
    int done;
} spare;

static _Thread_local const struct fiber *offload_owner;

static void *run_offload(void *argument)
{
    struct offload *offload = argument;

    offload_owner = offload->owner;
    offload->result = offload->work(offload->argument, offload->err);
    eventfd_write(offload->done, 1);
    return NULL;
}

static void *run_spare(UNUSED void *argument)
{
    while (TEMP_FAILURE_RETRY(sem_wait(&spare.has_work)) == 0)
        run_offload(spare.offload);
    return NULL;
}

bool fiber_offload_cancelled(void)
{
    return offload_owner && fiber_is_cancelled(offload_owner);
}

static int start_thread(pthread_t *thread, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, OFFLOAD_STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all);
    int r = -pthread_create(thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return r;
}

void fiber_offload_prepare(void)
{
    pthread_t thread;

    if (spare.started)
        return;
    sem_init(&spare.has_work, 0, 0);
    spare.done = eventfd(0, EFD_CLOEXEC);
    spare.started = spare.done >= 0 && start_thread(&thread, run_spare, NULL) == 0;
    if (!spare.started)
        fd_close(&spare.done);
}

/* Fails only if the work was not started. */
static int run_on_new_thread(struct offload *offload)
{
    static struct waitq thread_ended;
    static unsigned threads;
    pthread_t thread;

    SCOPED_SHIELD();
    while (threads == OFFLOAD_THREADS_MAX && fiber_wait(&thread_ended) == 0)
        continue;

    AUTO_CLOSE int done = offload->done = eventfd(0, EFD_CLOEXEC);
    int r = done < 0 ? error_code(errno) : start_thread(&thread, run_offload, offload);
    if (r < 0)
        return r;
    threads++;
    fiber_wait_readable(done);
    pthread_join(thread, NULL);
    threads--;
    fiber_wake(&thread_ended);
    return 0;
}

static int run_on_spare(struct offload *offload)
{
    eventfd_t count;

    SCOPED_SHIELD();
    fiber_lock(&spare.lock);
    offload->done = spare.done;
    spare.offload = offload;
    sem_post(&spare.has_work);
    fiber_wait_readable(spare.done);
    eventfd_read(spare.done, &count);
    fiber_unlock(&spare.lock);
    return offload->result;
}

static int fail_to_start(int r, struct error *err)
{
    if (r != -EAGAIN)
        return error_sys(err, r, "cannot start a thread");
    return error_set(err, r, "the limit on processes has been reached; end some, and try again");
}

int fiber_offload(fiber_work *work, void *argument, struct error *err)
{
    struct offload offload = {work, argument, err, .owner = fiber_self()};

    fiber_offload_prepare();
    int r = run_on_new_thread(&offload);
    if (r == 0)
        return offload.result;
    return spare.started ? run_on_spare(&offload) : fail_to_start(r, err);
}

int fiber_offload_long(fiber_work *work, void *argument, struct error *err)
{
    struct offload offload = {work, argument, err, .owner = fiber_self()};

    int r = run_on_new_thread(&offload);
    return r < 0 ? fail_to_start(r, err) : offload.result;
}
