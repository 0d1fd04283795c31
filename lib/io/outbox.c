#include "lib/io/outbox.h"

#include "lib/io/trim.h"

/* A larger buffer is given back after use, so that one big message does not stay resident. */
#define KEPT_BUFFER_MAX (512 * KIB)

/* So that `sent` shows whether a long message is moving. */
#define PIECE_SIZE (256 * KIB)

void outbox_free(struct outbox *outbox)
{
    buf_free(&outbox->queued);
}

int outbox_put(struct outbox *outbox, struct slice first, struct slice second)
{
    if (outbox->error)
        return outbox->error;
    bool is_next = outbox->stream && outbox->stream->ops->offer && !outbox_backlog(outbox);
    size_t sent = is_next ? outbox->stream->ops->offer(outbox->stream, first, second) : 0;
    if (sent == first.len + second.len)
        return 0;
    buf_append(&outbox->queued, slice_skip(first, sent));
    outbox->error = buf_append(&outbox->queued, slice_skip(second, sent - MIN(sent, first.len)));
    outbox->put += first.len + second.len - sent;
    fiber_wake(&outbox->filled);
    return outbox->error;
}

size_t outbox_backlog(const struct outbox *outbox)
{
    return outbox->put - outbox->sent;
}

int outbox_wait_below(struct outbox *outbox, size_t backlog)
{
    int r = outbox->error;

    while (r == 0 && outbox_backlog(outbox) >= backlog)
        r = fiber_wait(&outbox->drained) ?: outbox->error;
    return r;
}

int outbox_wait_sent(struct outbox *outbox, uint64_t mark)
{
    int r = 0;

    while (r == 0 && outbox->sent < mark)
        r = outbox->error ?: fiber_wait(&outbox->drained);
    return r;
}

void outbox_close(struct outbox *outbox)
{
    outbox->closed = true;
    fiber_wake(&outbox->filled);
}

static int send_queued(struct outbox *outbox, struct stream *stream)
{
    /* The queue may grow, and so move, while the write waits. */
    AUTO_BUF struct buf batch = TAKE_VALUE(outbox->queued, BUF_LIMITED(outbox->queued.max));
    int r = 0;

    for (struct slice rest = buf_slice(&batch); r == 0 && rest.len;) {
        struct slice piece = slice_head(rest, PIECE_SIZE);

        r = stream_write(stream, piece);
        outbox->sent += piece.len;
        rest = slice_skip(rest, piece.len);
    }
    if (!outbox->queued.data && batch.capacity <= KEPT_BUFFER_MAX) {
        buf_clear(&batch);
        outbox->queued = TAKE_VALUE(batch, BUF_LIMITED(0));
    }
    return r;
}

int outbox_drain(struct outbox *outbox, struct stream *stream)
{
    SCOPED_SPARE(&outbox->queued);

    outbox->stream = stream;
    while (!outbox->error && (outbox->queued.len || !outbox->closed)) {
        int r = outbox->queued.len ? send_queued(outbox, stream) : fiber_wait(&outbox->filled);

        if (r < 0)
            outbox->error = r;
        fiber_wake(&outbox->drained);
    }
    outbox->stream = NULL;
    return outbox->error;
}
