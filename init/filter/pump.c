#include "init/filter/pump.h"

#include <fcntl.h>
#include <sys/socket.h>

#define PIPE_BYTES (1024 * KIB)
#define SPARE_PIPES_MAX 4

/* Waking for each TLS record would cost more than moving it, so a fast stream moves in batches. */
#define BULK_AFTER_BYTES MIB
#define BATCH_BYTES (256 * KIB)
#define BATCH_WAIT_MS 2

/* The kernel limits a user's pipes, so a connection has one only while bytes are in it. */
struct pipe {
    int ends[2];
};
static struct pipe spares[SPARE_PIPES_MAX];
static size_t spare_count;

static int take_pipe(struct pipe *pipe)
{
    if (spare_count) {
        *pipe = spares[--spare_count];
        return 0;
    }
    if (pipe2(pipe->ends, O_NONBLOCK) < 0)
        return error_code(errno);
    fcntl(pipe->ends[0], F_SETPIPE_SZ, (int)PIPE_BYTES);
    return 0;
}

static void give_back(struct pipe *pipe, bool is_empty)
{
    if (is_empty && spare_count < SPARE_PIPES_MAX) {
        spares[spare_count++] = *pipe;
        return;
    }
    fd_close(&pipe->ends[0]);
    fd_close(&pipe->ends[1]);
}

static int drain(int pipe, int to, size_t len)
{
    while (len) {
        ssize_t n = splice(pipe, NULL, to, NULL, len, SPLICE_F_NONBLOCK);

        int r = n > 0 ? 0 : n < 0 && errno == EAGAIN ? fiber_wait_writable(to) : -EPIPE;
        if (r < 0)
            return r;
        len -= (size_t)MAX(n, 0);
    }
    return 0;
}

static void wake_at(int fd, size_t bytes)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)bytes}, sizeof(int));
}

/* *streak counts the bytes since a batch last failed to fill. */
static int await_bytes(int fd, uint64_t *streak)
{
    if (*streak >= BULK_AFTER_BYTES) {
        SCOPED_TIMEOUT(BATCH_WAIT_MS);

        wake_at(fd, BATCH_BYTES);
        int r = fiber_wait_readable(fd);
        wake_at(fd, 1);
        if (r != -ETIMEDOUT)
            return r;
        *streak = 0;
    }
    return fiber_wait_readable(fd);
}

/* Returns how many it has moved, or 0 at the end. */
static ssize_t move_some(int from, int to, size_t most, uint64_t *streak)
{
    struct pipe pipe = {{-1, -1}};

    int r = await_bytes(from, streak) ?: take_pipe(&pipe);
    if (r < 0)
        return r;
    ssize_t n = splice(from, NULL, pipe.ends[1], NULL, most, SPLICE_F_NONBLOCK);
    n = n < 0 ? -errno : n;
    r = n > 0 ? drain(pipe.ends[0], to, (size_t)n) : 0;
    give_back(&pipe, r == 0);
    *streak += (uint64_t)MAX(n, 0);
    return r ?: n;
}

int pump(const struct socket_end *from, const struct socket_end *to, int64_t bytes)
{
    struct buf *unread = &from->stream->unread;
    uint64_t left = (uint64_t)bytes, streak = 0;
    struct slice first = slice_head(buf_slice(unread), MIN(left, unread->len));

    int r = stream_write(to->stream, first);
    if (r < 0)
        return r;
    buf_consume(unread, first.len);
    if (!unread->len)
        buf_free(unread);

    ssize_t n = (ssize_t)first.len;
    while ((left -= (uint64_t)MAX(n, 0)) &&
           (n = move_some(from->fd, to->fd, MIN(left, PIPE_BYTES), &streak)))
        if (n < 0 && n != -EAGAIN)
            return (int)n;
    if (bytes != PUMP_TO_THE_END)
        return left ? -EPIPE : 0;
    stream_finish(to->stream);
    return 0;
}
