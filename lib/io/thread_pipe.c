#include "lib/io/thread_pipe.h"

#include "lib/io/fiber.h"

#include <sys/eventfd.h>
#include <sys/mman.h>

#define MEMORY_SIZE (THREAD_PIPE_BLOCKS * THREAD_PIPE_BLOCK_SIZE)

static struct thread_pipe_end make_end(unsigned available, bool on_thread)
{
    int flags = EFD_SEMAPHORE | EFD_CLOEXEC | (on_thread ? 0 : EFD_NONBLOCK);

    return (struct thread_pipe_end){eventfd(available, flags), .on_thread = on_thread};
}

int thread_pipe_init(struct thread_pipe *pipe, bool thread_produces, struct error *err)
{
    pipe->producer = make_end(THREAD_PIPE_BLOCKS, thread_produces);
    pipe->consumer = make_end(0, !thread_produces);
    /* Mapped, so that the memory is the system's again afterwards. */
    pipe->blocks =
        mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pipe->producer.available < 0 || pipe->consumer.available < 0 || pipe->blocks == MAP_FAILED)
        return error_errno(err, "cannot start the transfer");
    return 0;
}

void thread_pipe_release(struct thread_pipe *pipe)
{
    if (pipe->blocks != MAP_FAILED)
        munmap(pipe->blocks, MEMORY_SIZE);
    fd_close(&pipe->producer.available);
    fd_close(&pipe->consumer.available);
}

static int await_block(struct thread_pipe *pipe, const struct thread_pipe_end *end)
{
    eventfd_t one;
    int r = end->on_thread ? 0 : fiber_share();

    while (r == 0 && !pipe->stopped && eventfd_read(end->available, &one) < 0)
        r = errno == EAGAIN ? fiber_wait_readable(end->available) : errno == EINTR ? 0 : -errno;
    return r == 0 && pipe->stopped ? -EPIPE : r;
}

static void pass_block(struct thread_pipe_end *from, const struct thread_pipe_end *to)
{
    from->next = (from->next + 1) % THREAD_PIPE_BLOCKS;
    eventfd_write(to->available, 1);
}

int thread_pipe_claim(struct thread_pipe *pipe, char **block)
{
    int r = await_block(pipe, &pipe->producer);

    if (r == 0)
        *block = pipe->blocks + pipe->producer.next * THREAD_PIPE_BLOCK_SIZE;
    return r;
}

void thread_pipe_send(struct thread_pipe *pipe, size_t len)
{
    pipe->lengths[pipe->producer.next] = len;
    pass_block(&pipe->producer, &pipe->consumer);
}

int thread_pipe_take(struct thread_pipe *pipe, struct slice *block)
{
    size_t next = pipe->consumer.next;
    int r = await_block(pipe, &pipe->consumer);

    if (r == 0)
        *block = SLICE(pipe->blocks + next * THREAD_PIPE_BLOCK_SIZE, pipe->lengths[next]);
    return r;
}

void thread_pipe_return(struct thread_pipe *pipe)
{
    pass_block(&pipe->consumer, &pipe->producer);
}

void thread_pipe_stop(struct thread_pipe *pipe)
{
    pipe->stopped = true;
    eventfd_write(pipe->producer.available, 1);
    eventfd_write(pipe->consumer.available, 1);
}
