#include "lib/io/stream.h"

#include "lib/io/trim.h"

#define PEEK_SIZE (64 * KIB)
#define SHORT_PEEK_SIZE (4 * KIB)
#define JOINED_LINE_MAX (4 * KIB)
#define COPY_SIZE (128 * KIB)

static ssize_t read_source(struct stream *stream, void *data, size_t size)
{
    ssize_t n = fiber_share() ?: stream->ops->read(stream, data, size);

    stream->ended = n == 0;
    return n;
}

/* A short read is likely to be followed by a wait, for which a large buffer would be held. */
static int fill(struct stream *stream)
{
    size_t size = stream->was_short ? SHORT_PEEK_SIZE : PEEK_SIZE;

    buf_clear(&stream->unread);
    if (stream->was_short && stream->unread.capacity >= PEEK_SIZE)
        buf_free(&stream->unread);

    char *space = buf_reserve(&stream->unread, size);
    ssize_t n = space ? read_source(stream, space, size) : -ENOMEM;
    if (n < 0)
        return (int)n;
    buf_commit(&stream->unread, (size_t)n);
    stream->was_short = (size_t)n < SHORT_PEEK_SIZE;
    return 0;
}

int stream_peek(struct stream *stream, struct slice *bytes)
{
    int r = stream->unread.len ? 0 : fill(stream);

    if (r < 0)
        return r;
    *bytes = buf_slice(&stream->unread);
    return 0;
}

ssize_t stream_read(struct stream *stream, void *data, size_t size)
{
    struct slice bytes;

    if (stream->unread.len == 0 && size >= PEEK_SIZE)
        return read_source(stream, data, size);

    int r = stream_peek(stream, &bytes);
    if (r < 0)
        return r;
    bytes = slice_head(bytes, size);
    memcpy(data, bytes.data, bytes.len);
    buf_consume(&stream->unread, bytes.len);
    return (ssize_t)bytes.len;
}

int stream_read_exact(struct stream *stream, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = stream_read(stream, (char *)data + done, size - done);

        if (n <= 0)
            return n < 0 ? (int)n : done ? -EPIPE : 0;
        done += (size_t)n;
    }
    return 1;
}

int stream_read_all(struct stream *stream, struct buf *out)
{
    struct slice bytes;
    int r;

    while ((r = stream_peek(stream, &bytes)) == 0 && bytes.len) {
        if (out && (r = buf_append(out, bytes)) < 0)
            break;
        buf_consume(&stream->unread, bytes.len);
    }
    return r;
}

int stream_discard(struct stream *stream)
{
    return stream_read_all(stream, NULL);
}

int stream_read_line(struct stream *stream, struct buf *line)
{
    buf_clear(line);
    return stream_continue_line(stream, line);
}

int stream_continue_line(struct stream *stream, struct buf *line)
{
    SCOPED_SPARE(line);

    for (;;) {
        struct slice bytes;
        int r = stream_peek(stream, &bytes);
        if (r < 0)
            return r;
        if (bytes.len == 0)
            return line->len > 0;

        const char *newline = memchr(bytes.data, '\n', bytes.len);
        size_t len = newline ? (size_t)(newline - bytes.data) : bytes.len;
        struct slice fits = slice_head(bytes, MIN(len, buf_room(line)));
        if (buf_append(line, fits) < 0)
            return -ENOMEM;
        buf_consume(&stream->unread, fits.len);
        if (fits.len < len)
            return -EMSGSIZE;
        if (newline) {
            buf_consume(&stream->unread, 1);
            return 1;
        }
    }
}

int stream_write(struct stream *stream, struct slice bytes)
{
    while (bytes.len) {
        ssize_t n = stream->ops->write ? stream->ops->write(stream, bytes) : -EPIPE;

        if (n < 0)
            return (int)n;
        bytes = slice_skip(bytes, (size_t)n);
    }
    return 0;
}

int stream_write_line(struct stream *stream, struct slice line)
{
    /* The end goes in one write with its newline, which saves the reader a wake-up. */
    char end[JOINED_LINE_MAX + 1];
    size_t len = MIN(line.len, JOINED_LINE_MAX);

    if (len)
        memcpy(end, line.data + line.len - len, len);
    end[len] = '\n';
    return stream_write(stream, slice_head(line, line.len - len))
               ?: stream_write(stream, SLICE(end, len + 1));
}

void stream_finish(struct stream *stream)
{
    if (stream->ops->finish)
        stream->ops->finish(stream);
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    buf_free(&stream->unread);
    stream->ops->close(stream);
}

int stream_copy(struct stream *from, struct stream *to)
{
    AUTO_FREE char *chunk = xmalloc(COPY_SIZE);
    ssize_t n;

    while ((n = stream_read(from, chunk, COPY_SIZE)) > 0) {
        int r = stream_write(to, SLICE(chunk, (size_t)n));
        if (r < 0)
            return r;
    }
    if (n == 0)
        stream_finish(to);
    return (int)n;
}

struct direction {
    struct stream *from, *to;
    struct fiber_group *both; /* cancelled when this direction fails */
    int result;
};

static void copy_direction(void *argument)
{
    struct direction *direction = argument;

    direction->result = stream_copy(direction->from, direction->to);
    if (direction->result < 0 && direction->both)
        fiber_group_cancel(direction->both);
}

int stream_splice(struct stream *a, struct stream *b)
{
    struct fiber_group both = {0};
    struct direction there = {a, b, &both, 0}, back = {b, a, &both, 0};

    fiber_start(&both, copy_direction, &there);
    fiber_start(&both, copy_direction, &back);
    int r = fiber_group_wait(&both, 0);
    fiber_group_stop(&both);
    if (r < 0)
        return r;
    return there.result == 0 || there.result == -ECANCELED ? back.result : there.result;
}

int stream_relay(struct stream *client, struct stream *server)
{
    struct direction requests = {client, server, NULL, 0};
    AUTO_GROUP struct fiber_group sender = {0};

    fiber_start(&sender, copy_direction, &requests);
    return stream_copy(server, client);
}
