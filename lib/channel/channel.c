#include "lib/channel/channel.h"

#include "lib/io/outbox.h"
#include "lib/io/trim.h"

#include <arpa/inet.h>

#define WINDOW (256 * KIB) /* fixed by the specification */
#define FRAME_DATA_MAX (64 * KIB)

/* Open at once, by who opened them. The listener is a workstation, and each can hold a window. */
#define DIALER_STREAMS_MAX 1024
#define LISTENER_STREAMS_MAX 128

/* Writers pause at the first backlog. Only a peer that asks without reading reaches the second. */
#define BACKLOG_PAUSE (128 * KIB)
#define BACKLOG_MAX (4 * MIB)

/* What all channels have received and nobody has read. Past it, streams that have stalled end. */
#define UNREAD_MAX (64 * MIB)
#define STALL_MS 5000

#define YAMUX_VERSION 0

enum frame_type {
    FRAME_DATA,
    FRAME_WINDOW_UPDATE,
    FRAME_PING,
    FRAME_GO_AWAY,
};

enum {
    FLAG_SYN = 1,
    FLAG_ACK = 2,
    FLAG_FIN = 4,
    FLAG_RST = 8,
};

/* In network byte order on the wire, and in the host's everywhere else. */
struct frame {
    uint8_t version;
    uint8_t type;
    uint16_t flags;
    uint32_t id;
    uint32_t length;
};
_Static_assert(sizeof(struct frame) == 12, "a frame header has no padding");

/* The room of a read that is waiting, which data goes straight into. */
struct reader {
    char *data;
    size_t size, filled;
};

struct substream {
    struct stream stream;
    struct channel *channel;
    LIST_ENTRY(substream) link;
    uint32_t id;
    uint16_t opening; /* SYN or ACK, until a frame has carried it */
    struct reader *reader;
    struct buf received;
    struct spare_buf spare;
    TAILQ_ENTRY(substream) in_unread; /* while `received` has something */
    int64_t unread_since;
    size_t receive_window;
    uint64_t send_window;
    struct waitq changed;
    bool finished, peer_finished, reset;
};

struct channel {
    struct stream *transport;
    struct outbox outbox;
    LIST_HEAD(, substream) streams;
    size_t own_count;
    uint32_t next_id;
    channel_accept_fn *accept;
    void *context;
    struct fiber_group pumps, accepted;
    int result; /* of reading, with its message in `err` */
    struct error *err;
    bool ended, freed;
};

/* In the order in which they were last read. */
static TAILQ_HEAD(, substream) unread = TAILQ_HEAD_INITIALIZER(unread);
static size_t unread_bytes;

static struct substream *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct substream, stream);
}

static bool is_own(const struct channel *channel, uint32_t id)
{
    return id % 2 == channel->next_id % 2;
}

/* The limit for the side that opens streams with ids like this one. */
static size_t streams_max(uint32_t id)
{
    return id % 2 ? DIALER_STREAMS_MAX : LISTENER_STREAMS_MAX;
}

static void send_frame(struct channel *channel, struct frame frame, struct slice data)
{
    frame.flags = htons(frame.flags);
    frame.id = htonl(frame.id);
    frame.length = htonl(frame.length);
    if (!channel->ended && outbox_put(&channel->outbox, SLICE(&frame, sizeof(frame)), data) < 0)
        fiber_group_cancel(&channel->pumps);
}

static void send_update(struct substream *sub, uint16_t flags, size_t grant)
{
    struct frame frame = {.type = FRAME_WINDOW_UPDATE, .id = sub->id, .length = (uint32_t)grant};

    frame.flags = flags | TAKE_VALUE(sub->opening, 0);
    if (!sub->reset)
        send_frame(sub->channel, frame, SLICE_NONE);
}

static void list_as_unread(struct substream *sub)
{
    sub->unread_since = now_ms();
    TAILQ_INSERT_TAIL(&unread, sub, in_unread);
}

static void consume(struct substream *sub, size_t len)
{
    if (!len)
        return;
    TAILQ_REMOVE(&unread, sub, in_unread);
    unread_bytes -= len;
    buf_consume(&sub->received, len);
    if (sub->received.len)
        list_as_unread(sub);
}

/* One that holds little, such as a terminal's, is spared. */
static void end_stalled_streams(void)
{
    struct substream *sub, *next;

    TAILQ_FOREACH_SAFE(sub, &unread, in_unread, next) {
        if (unread_bytes <= UNREAD_MAX || now_ms() - sub->unread_since < STALL_MS)
            break;
        if (sub->received.len < WINDOW / 4)
            continue;
        send_update(sub, FLAG_RST, 0);
        sub->reset = true;
        sub->peer_finished = false; /* so that its reader does not take the gap for the end */
        consume(sub, sub->received.len);
        buf_free(&sub->received);
        fiber_wake(&sub->changed);
    }
}

/* Returns how much arrived in the reader's room, 0 at the end, or a negative errno. */
static ssize_t await_data(struct substream *sub, struct reader *reader)
{
    int r = 0;

    sub->reader = reader;
    while (r == 0 && !reader->filled && !sub->peer_finished) {
        if (sub->opening == FLAG_SYN)
            send_update(sub, 0, 0);
        r = sub->reset ? -ECONNRESET : fiber_wait(&sub->changed);
    }
    sub->reader = NULL;
    return reader->filled ? (ssize_t)reader->filled : r;
}

static ssize_t substream_read(struct stream *stream, void *data, size_t size)
{
    struct substream *sub = from_stream(stream);

    if (sub->received.len) {
        size = MIN(size, sub->received.len);
        memcpy(data, sub->received.data, size);
        consume(sub, size);
    } else {
        ssize_t n = await_data(sub, &(struct reader){data, .size = size});
        if (n <= 0)
            return n;
        size = (size_t)n;
    }

    size_t grant = WINDOW - sub->received.len - sub->receive_window;
    if (grant >= WINDOW / 4) {
        sub->receive_window += grant;
        send_update(sub, 0, grant);
    }
    return (ssize_t)size;
}

static ssize_t substream_write(struct stream *stream, struct slice bytes)
{
    struct substream *sub = from_stream(stream);
    struct outbox *outbox = &sub->channel->outbox;

    for (;;) {
        if (sub->reset || sub->finished)
            return sub->reset ? -ECONNRESET : -EPIPE;
        if (sub->send_window && outbox_backlog(outbox) < BACKLOG_PAUSE)
            break;
        int r = fiber_wait(sub->send_window ? &outbox->drained : &sub->changed);
        if (r < 0)
            return r;
    }
    bytes = slice_head(bytes, MIN(sub->send_window, FRAME_DATA_MAX));
    sub->send_window -= bytes.len;

    struct frame frame = {.type = FRAME_DATA, .id = sub->id, .length = (uint32_t)bytes.len};
    frame.flags = TAKE_VALUE(sub->opening, 0);
    send_frame(sub->channel, frame, bytes);
    return (ssize_t)bytes.len;
}

static void substream_finish(struct stream *stream)
{
    struct substream *sub = from_stream(stream);

    if (!sub->finished)
        send_update(sub, FLAG_FIN, 0);
    sub->finished = true;
}

static void free_if_unused(struct channel *channel)
{
    if (channel->freed && LIST_EMPTY(&channel->streams))
        free(channel);
}

static void substream_close(struct stream *stream)
{
    struct substream *sub = from_stream(stream);
    struct channel *channel = sub->channel;

    if (sub->opening != FLAG_SYN && !(sub->finished && sub->peer_finished))
        send_update(sub, FLAG_RST, 0);
    if (is_own(channel, sub->id))
        channel->own_count--;
    LIST_REMOVE(sub, link);
    trim_withdraw(&sub->spare);
    consume(sub, sub->received.len);
    buf_free(&sub->received);
    free(sub);
    free_if_unused(channel);
}

static struct substream *substream_new(struct channel *channel, uint32_t id, uint16_t opening)
{
    static const struct stream_ops ops = {substream_read, substream_write, substream_finish,
                                          .close = substream_close};
    struct substream *sub = NEW(struct substream);

    sub->stream.ops = &ops;
    sub->channel = channel;
    sub->id = id;
    sub->opening = opening;
    sub->received.max = sub->receive_window = sub->send_window = WINDOW;
    trim_offer(&sub->spare, &sub->received);
    LIST_INSERT_HEAD(&channel->streams, sub, link);
    return sub;
}

static struct substream *find(struct channel *channel, uint32_t id)
{
    struct substream *sub;

    LIST_FOREACH(sub, &channel->streams, link)
        if (sub->id == id)
            return sub;
    return NULL;
}

int channel_open(struct channel *channel, struct stream **stream, struct error *err)
{
    if (channel->ended)
        return error_set(err, ECONNRESET, "the connection has closed");
    if (channel->own_count == streams_max(channel->next_id))
        return error_set(err, EBUSY, "%zu calls and connections are already open; let some finish",
                         channel->own_count);

    /* Ids wrap on a channel that lives long enough. */
    while (channel->next_id == 0 || find(channel, channel->next_id))
        channel->next_id += 2;
    *stream = &substream_new(channel, channel->next_id, FLAG_SYN)->stream;
    channel->next_id += 2;
    channel->own_count++;
    return 0;
}

static void serve_accepted(void *argument)
{
    struct substream *sub = argument;

    sub->channel->accept(&sub->stream, sub->channel->context);
    stream_close(&sub->stream);
}

static int receive_syn(struct channel *channel, uint32_t id, struct error *err)
{
    if (id == 0 || is_own(channel, id) || find(channel, id))
        return error_set(err, EPROTO, "the peer opened stream %u, which is not its to open", id);

    if (channel->accept && channel->accepted.count < streams_max(id))
        fiber_start(&channel->accepted, serve_accepted, substream_new(channel, id, FLAG_ACK));
    else
        send_frame(channel,
                   (struct frame){.type = FRAME_WINDOW_UPDATE, .flags = FLAG_RST, .id = id},
                   SLICE_NONE);
    return 0;
}

static int deliver(struct substream *sub, struct slice bytes)
{
    struct reader *reader = sub->reader;

    if (reader) {
        struct slice fits = slice_head(bytes, reader->size - reader->filled);
        memcpy(reader->data + reader->filled, fits.data, fits.len);
        reader->filled += fits.len;
        bytes = slice_skip(bytes, fits.len);
    }
    int r = bytes.len ? buf_append(&sub->received, bytes) : 0;
    if (r < 0 || !bytes.len)
        return r;
    if (sub->received.len == bytes.len)
        list_as_unread(sub);
    unread_bytes += bytes.len;
    return 0;
}

/* The stream is looked up after every wait, since its owner may have closed it meanwhile. */
static int receive_data(struct channel *channel, const struct frame *frame, struct error *err)
{
    if (frame->length > WINDOW)
        return error_set(err, EPROTO, "the peer sent a frame larger than any window");

    for (size_t left = frame->length; left;) {
        struct slice bytes;
        int r = stream_peek(channel->transport, &bytes);
        if (r < 0 || bytes.len == 0)
            return error_sys(err, r < 0 ? r : EPIPE, "the connection ended inside a frame");

        bytes = slice_head(bytes, left);
        struct substream *sub = find(channel, frame->id);
        if (sub && !sub->reset) {
            if (sub->peer_finished || bytes.len > sub->receive_window || deliver(sub, bytes) < 0)
                return error_set(err, EPROTO, "the peer overran stream %u", frame->id);
            sub->receive_window -= bytes.len;
            fiber_wake(&sub->changed);
        }
        buf_consume(&channel->transport->unread, bytes.len);
        left -= bytes.len;
    }
    end_stalled_streams();
    return 0;
}

static int receive_for_stream(struct channel *channel, const struct frame *frame, struct error *err)
{
    int r = frame->flags & FLAG_SYN ? receive_syn(channel, frame->id, err) : 0;
    if (r == 0 && frame->type == FRAME_DATA)
        r = receive_data(channel, frame, err);
    if (r < 0)
        return r;

    struct substream *sub = find(channel, frame->id);
    if (!sub)
        return 0;
    if (frame->type == FRAME_WINDOW_UPDATE)
        sub->send_window = MIN(sub->send_window + frame->length, UINT32_MAX);
    if (frame->flags & FLAG_FIN && !sub->reset)
        sub->peer_finished = true;
    if (frame->flags & FLAG_RST)
        sub->reset = true;
    fiber_wake(&sub->changed);
    return 0;
}

/* Returns 1 after a frame, or 0 at the end of the session. */
static int receive_frame(struct channel *channel, struct error *err)
{
    struct frame frame;

    int r = stream_read_exact(channel->transport, &frame, sizeof(frame));
    if (r <= 0)
        return r < 0 ? error_sys(err, r, "the connection failed") : 0;
    frame.flags = ntohs(frame.flags);
    frame.id = ntohl(frame.id);
    frame.length = ntohl(frame.length);

    if (frame.version != YAMUX_VERSION || frame.type > FRAME_GO_AWAY)
        return error_set(err, EPROTO, "the peer sent something that is not a channel frame");
    if (frame.type == FRAME_GO_AWAY)
        return 0;
    if (frame.type != FRAME_PING) {
        r = receive_for_stream(channel, &frame, err);
    } else if (frame.flags & FLAG_SYN) {
        frame.flags = FLAG_ACK;
        send_frame(channel, frame, SLICE_NONE);
    }
    return r < 0 ? r : 1;
}

static void run_writer(void *argument)
{
    struct channel *channel = argument;

    outbox_drain(&channel->outbox, channel->transport);
}

static void end(struct channel *channel)
{
    struct substream *sub;

    channel->ended = true;
    LIST_FOREACH(sub, &channel->streams, link) {
        sub->reset = true;
        fiber_wake(&sub->changed);
    }
    fiber_wake(&channel->outbox.drained);
}

static void run_reader(void *argument)
{
    struct channel *channel = argument;

    while ((channel->result = receive_frame(channel, channel->err)) > 0)
        continue;
}

int channel_run(struct channel *channel, struct error *err)
{
    channel->err = err;
    fiber_start(&channel->pumps, run_reader, channel);
    fiber_start(&channel->pumps, run_writer, channel);
    fiber_group_wait(&channel->pumps, 1);
    int sending = channel->outbox.error;
    fiber_group_stop(&channel->pumps);
    end(channel);
    fiber_group_stop(&channel->accepted);
    return sending < 0 ? error_sys(err, sending, "cannot send to the peer") : channel->result;
}

struct channel *channel_new(struct stream *transport, enum channel_role role,
                            channel_accept_fn *accept, void *context)
{
    struct channel *channel = NEW(struct channel);

    channel->transport = transport;
    channel->outbox.queued.max = BACKLOG_MAX;
    channel->next_id = role == CHANNEL_DIALER ? 1 : 2;
    channel->accept = accept;
    channel->context = context;
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    end(channel);
    outbox_free(&channel->outbox);
    channel->freed = true;
    free_if_unused(channel);
}

bool channel_is_first_byte(char byte)
{
    return byte == YAMUX_VERSION;
}
