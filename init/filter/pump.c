#include "init/filter/pump.h"

#include <fcntl.h>

#define PIPE_BYTES (1024 * KIB)
#define SPARE_PIPES_MAX 4

/*
 * Waking for each TLS record would cost more than moving it, and so would the acknowledgement that
 * each then gets. So a fast stream that comes in small pieces is left to gather for a moment.
 */
#define BULK_AFTER_BYTES MIB
#define SMALL_PIECE_BYTES (48 * KIB)
#define PAUSE_MS 1
#define GATHERED_BYTES_MIN (64 * KIB)

struct pace {
    uint64_t streak; /* the bytes since a pause last brought too few */
    size_t last;
};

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

/* Returns how many it has moved, or 0 at the end. */
static ssize_t move_some(int from, int to, size_t most, struct pace *pace)
{
    bool pauses = pace->streak >= BULK_AFTER_BYTES && pace->last < SMALL_PIECE_BYTES;
    struct pipe pipe = {{-1, -1}};

    int r = (pauses ? fiber_sleep(PAUSE_MS) : fiber_wait_readable(from)) ?: take_pipe(&pipe);
    if (r < 0)
        return r;
    ssize_t n = splice(from, NULL, pipe.ends[1], NULL, most, SPLICE_F_NONBLOCK);
    n = n < 0 ? -errno : n;
    r = n > 0 ? drain(pipe.ends[0], to, (size_t)n) : 0;
    give_back(&pipe, r == 0);
    pace->last = (size_t)MAX(n, 0);
    pace->streak = pauses && pace->last < GATHERED_BYTES_MIN ? 0 : pace->streak + pace->last;
    return r ?: n;
}

int pump(const struct socket_end *from, const struct socket_end *to, int64_t bytes)
{
    struct buf *unread = &from->stream->unread;
    uint64_t left = (uint64_t)bytes;
    struct pace pace = {0};
    struct slice first = slice_head(buf_slice(unread), MIN(left, unread->len));

    int r = stream_write(to->stream, first);
    if (r < 0)
        return r;
    buf_consume(unread, first.len);
    if (!unread->len)
        buf_free(unread);

    ssize_t n = (ssize_t)first.len;
    while ((left -= (uint64_t)MAX(n, 0)) &&
           (n = move_some(from->fd, to->fd, MIN(left, PIPE_BYTES), &pace)))
        if (n < 0 && n != -EAGAIN)
            return (int)n;
    if (bytes != PUMP_TO_THE_END)
        return left ? -EPIPE : 0;
    stream_finish(to->stream);
    return 0;
}
