/* Streams over file descriptors. */
#include "lib/io/stream.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

struct end {
    int fd;
    int flags; /* as they were found: other processes may share the open file */
};

struct fd_stream {
    struct stream stream;
    struct end in, out;
};

static struct fd_stream *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct fd_stream, stream);
}

static ssize_t fd_stream_read(struct stream *stream, void *data, size_t size)
{
    int fd = from_stream(stream)->in.fd;

    for (;;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, data, size));
        if (n >= 0)
            return n;
        int r = errno == EAGAIN ? fiber_wait_readable(fd) : -errno;
        if (r < 0)
            return r;
    }
}

static ssize_t fd_stream_write(struct stream *stream, struct slice bytes)
{
    int fd = from_stream(stream)->out.fd;

    for (;;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.len));
        if (n >= 0)
            return n;
        int r = errno == EAGAIN ? fiber_wait_writable(fd) : -errno;
        if (r < 0)
            return r;
    }
}

static size_t fd_stream_offer(struct stream *stream, struct slice first, struct slice second)
{
    struct iovec parts[] = {{(void *)first.data, first.len}, {(void *)second.data, second.len}};
    ssize_t n = writev(from_stream(stream)->out.fd, parts, ARRAY_SIZE(parts));

    return n < 0 ? 0 : (size_t)n;
}

static void fd_stream_finish(struct stream *stream)
{
    struct fd_stream *self = from_stream(stream);

    if (shutdown(self->out.fd, SHUT_WR) < 0 && self->out.fd != self->in.fd &&
        self->out.fd > STDERR_FILENO)
        fd_close(&self->out.fd);
}

static void release_end(struct end *end)
{
    if (end->fd > STDERR_FILENO)
        fd_close(&end->fd);
    else if (end->fd >= 0)
        fcntl(end->fd, F_SETFL, end->flags);
}

static void fd_stream_close(struct stream *stream)
{
    struct fd_stream *self = from_stream(stream);

    if (self->out.fd != self->in.fd)
        release_end(&self->out);
    release_end(&self->in);
    free(self);
}

static struct end adopt_end(int fd)
{
    struct end end = {fd, fcntl(fd, F_GETFL)};

    if (!(end.flags & O_NONBLOCK))
        fcntl(fd, F_SETFL, end.flags | O_NONBLOCK);
    return end;
}

struct stream *stream_from_fds(int in, int out)
{
    static const struct stream_ops ops = {fd_stream_read, fd_stream_write, fd_stream_finish,
                                          fd_stream_close, fd_stream_offer};
    struct fd_stream *self = NEW(struct fd_stream);

    self->stream.ops = &ops;
    self->in = adopt_end(in);
    self->out = out == in ? self->in : adopt_end(out);
    return &self->stream;
}

struct stream *stream_from_socket(int fd)
{
    return stream_from_fds(fd, fd);
}

int stream_pair(struct stream **ours)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *ours = stream_from_socket(pair[0]);
    return pair[1];
}

int stream_take_socket(struct stream *stream)
{
    from_stream(stream)->out.fd = -1;
    return TAKE_FD(from_stream(stream)->in.fd);
}

void stream_socket_abort(struct stream *stream)
{
    struct linger at_once = {.l_onoff = 1};

    setsockopt(from_stream(stream)->out.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

struct stream *stream_from_stdio(void)
{
    return stream_from_fds(STDIN_FILENO, STDOUT_FILENO);
}
