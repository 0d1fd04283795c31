/*
 * A channel whose peer sends the input. This side echoes the peer's streams and opens one of its
 * own. The first byte chooses its role, and whether it has more to send than a window holds.
 */
#include "lib/channel/channel.h"
#include "tests/fuzz/support/fuzz.h"

#define WINDOW (256 * KIB)
#define HEADER_SIZE 12

enum {
    DATA,
    WINDOW_UPDATE,
    PING,
    GO_AWAY
};
enum {
    SYN = 1,
    ACK = 2,
    FIN = 4,
    RST = 8
};

struct frame {
    uint32_t type, flags, id, length;
    struct slice data;
    bool whole;
};

static uint32_t take_number(struct slice *rest, size_t size)
{
    uint32_t number = 0;

    while (size--)
        number = number << 8 | fuzz_take_byte(rest);
    return number;
}

/* By the yamux specification. False where the session ends; *rest is then empty if all is well. */
static bool next_frame(struct slice *rest, struct frame *frame)
{
    struct slice after = *rest;

    if (after.len < HEADER_SIZE || fuzz_take_byte(&after) != 0)
        return false;
    frame->type = take_number(&after, 1);
    frame->flags = take_number(&after, 2);
    frame->id = take_number(&after, 4);
    frame->length = take_number(&after, 4);
    frame->data = slice_head(after, frame->type == DATA ? frame->length : 0);
    frame->whole = frame->type != DATA || frame->data.len == frame->length;
    if (frame->type <= GO_AWAY)
        *rest = frame->type == GO_AWAY ? SLICE_NONE : slice_skip(after, frame->data.len);
    return frame->type < GO_AWAY;
}

static bool is_well_formed(struct slice frames)
{
    for (struct frame frame; next_frame(&frames, &frame);)
        if (!frame.whole)
            return false;
    return !frames.len;
}

struct history {
    struct buf data;
    uint64_t granted;
    size_t openings;
    bool data_after_end;
};

static void history_free(struct history *history)
{
    buf_free(&history->data);
}

static struct history history_of(struct slice frames, uint32_t id)
{
    struct history history = {.granted = WINDOW};
    bool ended = false;

    for (struct frame frame; next_frame(&frames, &frame);) {
        if (frame.id != id || frame.type == PING)
            continue;
        if (frame.flags & SYN && history.openings++ == 0)
            buf_clear(&history.data);
        buf_append(&history.data, frame.data);
        history.granted += frame.type == WINDOW_UPDATE ? frame.length : 0;
        history.data_after_end |= ended && frame.data.len;
        ended |= frame.flags & (FIN | RST);
    }
    return history;
}

static bool starts_with(const struct buf *whole, const struct buf *part)
{
    return slice_equal(slice_head(buf_slice(whole), part->len), buf_slice(part));
}

/* Of a stream that the peer opened once, what came back is the start of what it sent. */
static void check_echoes(struct slice received, struct slice sent)
{
    struct slice rest = sent;

    for (struct frame frame; next_frame(&rest, &frame);) {
        if (frame.type == PING || !(frame.flags & ACK))
            continue;
        CLEANUP(history_free) struct history theirs = history_of(received, frame.id);
        CLEANUP(history_free) struct history ours = history_of(sent, frame.id);

        ensure(theirs.openings > 0);
        ensure(theirs.openings > 1 ||
               (starts_with(&theirs.data, &ours.data) && !ours.data_after_end));
    }
}

struct call {
    struct stream *stream;
    size_t size;
    struct buf answer;
};

static void make_call(void *argument)
{
    static const char request[WINDOW + KIB];
    struct call *call = argument;

    if (stream_write(call->stream, SLICE(request, call->size)) == 0)
        stream_finish(call->stream);
    stream_read_all(call->stream, &call->answer);
}

static void echo(struct stream *stream, UNUSED void *context)
{
    char bytes[100];
    ssize_t n;

    while ((n = stream_read(stream, bytes, sizeof(bytes))) > 0)
        if (stream_write(stream, SLICE(bytes, (size_t)n)) < 0)
            return;
    if (n == 0)
        stream_finish(stream);
}

static void talk(struct slice input)
{
    uint8_t choice = fuzz_take_byte(&input);
    enum channel_role role = choice % 2 ? CHANNEL_LISTENER : CHANNEL_DIALER;
    AUTO_BUF struct buf sent = {0};
    AUTO_STREAM struct stream *transport = fuzz_stream(input, fuzz_piece(input), &sent);
    AUTO(channel_free) struct channel *channel = channel_new(transport, role, echo, NULL);
    struct call call = {.size = choice >= '~' ? WINDOW + KIB : choice};
    struct fiber_group caller = {0};
    struct error err = {""};

    ensure(channel_open(channel, &call.stream, &err) == 0);
    fiber_start(&caller, make_call, &call);
    int r = channel_run(channel, &err);
    ensure(r == 0 ? is_well_formed(input) : *err.message);

    /* The end of the channel is the end of every wait on it. */
    ensure(fiber_group_wait(&caller, 0) == 0);
    stream_close(call.stream);

    uint32_t own_id = role == CHANNEL_DIALER ? 1 : 2;
    CLEANUP(history_free) struct history theirs = history_of(input, own_id);
    CLEANUP(history_free) struct history ours = history_of(buf_slice(&sent), own_id);
    ensure(ours.data.len <= theirs.granted);
    ensure(theirs.openings || starts_with(&theirs.data, &call.answer));
    buf_free(&call.answer);

    ensure(is_well_formed(buf_slice(&sent)));
    check_echoes(input, buf_slice(&sent));
}

void fuzz(struct slice input)
{
    fuzz_in_fiber(talk, input);
}
