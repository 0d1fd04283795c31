/* Channels, and through them fibers and streams. Results are checked once the loop has ended. */
#include "lib/channel/channel.h"
#include "tests/unit/check.h"

#include <sys/socket.h>

#define BULK_SIZE (3 * MIB)

struct side {
    struct stream *transport;
    struct channel *channel;
    struct fiber_group runner;
    struct error err;
    int result;
};

static struct side dialer, listener;

static void run_side(void *argument)
{
    struct side *side = argument;

    side->result = channel_run(side->channel, &side->err);
}

static void echo(struct stream *stream, UNUSED void *context)
{
    stream_copy(stream, stream);
}

static void connect_sides(void)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0)
        abort();
    dialer = (struct side){.transport = stream_from_socket(pair[0])};
    listener = (struct side){.transport = stream_from_socket(pair[1])};
}

static void start_side(struct side *side, enum channel_role role, channel_accept_fn *accept)
{
    side->channel = channel_new(side->transport, role, accept, NULL);
    fiber_start(&side->runner, run_side, side);
}

static void end_side(struct side *side)
{
    fiber_group_stop(&side->runner);
    channel_free(TAKE_PTR(side->channel));
    stream_close(TAKE_PTR(side->transport));
}

static struct stream *open_stream(struct side *side)
{
    struct stream *stream;

    if (channel_open(side->channel, &stream, &side->err) < 0)
        abort();
    return stream;
}

struct bulk {
    struct stream *stream;
    struct buf sent, echoed, answer;
    size_t unsent_meanwhile;
};

static void send_bulk(void *argument)
{
    struct bulk *bulk = argument;

    stream_write(bulk->stream, buf_slice(&bulk->sent));
    stream_finish(bulk->stream);
}

static int call_beside_stalled_bulk(void *argument)
{
    struct bulk *bulk = argument;
    struct fiber_group sender = {0};

    connect_sides();
    start_side(&dialer, CHANNEL_DIALER, NULL);
    start_side(&listener, CHANNEL_LISTENER, echo);
    bulk->stream = open_stream(&dialer);
    fiber_start(&sender, send_bulk, bulk);

    for (int i = 0; i < 50; i++) {
        AUTO_STREAM struct stream *call = open_stream(&dialer);

        stream_write_line(call, slice_of("ping"));
        stream_read_line(call, &bulk->answer);
    }
    bulk->unsent_meanwhile = sender.count;

    int r = stream_read_all(bulk->stream, &bulk->echoed);
    fiber_group_stop(&sender);
    stream_close(bulk->stream);
    end_side(&dialer);
    end_side(&listener);
    return r;
}

TEST(a_stream_that_nobody_reads_stalls_alone_and_loses_nothing)
{
    struct bulk bulk = {0};

    for (uint32_t i = 0; bulk.sent.len < BULK_SIZE; i++)
        buf_append(&bulk.sent, SLICE(&i, sizeof(i)));
    assert_int_equal(fiber_main(call_beside_stalled_bulk, &bulk), 0);
    assert_slice(buf_slice(&bulk.answer), "ping");
    assert_int_equal(bulk.unsent_meanwhile, 1);
    assert_true(slice_equal(buf_slice(&bulk.echoed), buf_slice(&bulk.sent)));
    buf_free(&bulk.sent);
    buf_free(&bulk.echoed);
    buf_free(&bulk.answer);
}

/* Full windows of 256 KiB: four more than all channels may hold unread. */
#define CROWD 260

struct pouring {
    struct stream *stream;
    int result;
};

static void never_read(UNUSED struct stream *stream, UNUSED void *context)
{
    fiber_wait(&(struct waitq){0});
}

static void pour(void *argument)
{
    static const char zeros[64 * KIB];
    struct pouring *pouring = argument;

    while ((pouring->result = stream_write(pouring->stream, SLICE(zeros, sizeof(zeros)))) == 0)
        continue;
}

static int stall_a_crowd(void *argument)
{
    struct pouring *crowd = argument;
    struct fiber_group pourers = {0};
    int r = 0;
    SCOPED_TIMEOUT(60000);

    connect_sides();
    start_side(&dialer, CHANNEL_DIALER, NULL);
    start_side(&listener, CHANNEL_LISTENER, never_read);
    for (size_t i = 0; i < CROWD; i++) {
        crowd[i].stream = open_stream(&dialer);
        fiber_start(&pourers, pour, &crowd[i]);
    }
    /* It is new data that makes the stalled give way. */
    AUTO_STREAM struct stream *trickle = open_stream(&dialer);
    while (r == 0 && pourers.count > CROWD - 5)
        r = stream_write(trickle, slice_of("x")) ?: fiber_sleep(50);
    fiber_group_stop(&pourers);
    for (size_t i = 0; i < CROWD; i++)
        stream_close(crowd[i].stream);
    end_side(&dialer);
    end_side(&listener);
    return r;
}

TEST(stalled_streams_are_reset_until_the_rest_fit)
{
    struct pouring crowd[CROWD];
    int reset = 0;

    assert_int_equal(fiber_main(stall_a_crowd, crowd), 0);
    for (size_t i = 0; i < CROWD; i++)
        reset += crowd[i].result == -ECONNRESET;
    assert_int_equal(reset, 5);
}

static int open_unwanted_then_outlive(void *argument)
{
    int *results = argument;
    char byte;

    connect_sides();
    start_side(&dialer, CHANNEL_DIALER, NULL);
    start_side(&listener, CHANNEL_LISTENER, echo);
    AUTO_STREAM struct stream *unwanted = open_stream(&listener), *kept = open_stream(&dialer);
    results[0] = (int)stream_read(unwanted, &byte, 1);
    {
        SCOPED_TIMEOUT(1);
        results[1] = (int)stream_read(kept, &byte, 1);
    }
    end_side(&listener);
    results[2] = (int)stream_read(kept, &byte, 1);
    end_side(&dialer);
    return stream_write(kept, slice_of("late"));
}

TEST(refusal_timeout_and_loss_each_fail_a_stream)
{
    int results[3];

    assert_int_equal(fiber_main(open_unwanted_then_outlive, results), -ECONNRESET);
    assert_int_equal(results[0], -ECONNRESET);
    assert_int_equal(results[1], -ETIMEDOUT);
    assert_int_equal(results[2], -ECONNRESET);
}

static int feed_listener(void *bytes)
{
    connect_sides();
    start_side(&listener, CHANNEL_LISTENER, never_read);
    stream_write(dialer.transport, buf_slice(bytes));
    stream_finish(dialer.transport);
    fiber_group_wait(&listener.runner, 0);
    end_side(&dialer);
    end_side(&listener);
    return listener.result;
}

TEST(a_breach_of_the_protocol_ends_the_channel)
{
#define SYN(id) "\0\1\0\1\0\0\0" id "\0\0\0\0"
    const struct {
        struct slice bytes;
        const char *reason;
    } cases[] = {
        {BYTES("GET / HTTP/1.1\r\n"), "not a channel frame"},
        {BYTES(SYN("\2")), "not its to open"},
        {BYTES(SYN("\1") SYN("\1")), "not its to open"},
        {BYTES("\0\0\0\1\0\0\0\1\xff\xff\xff\xff"), "larger than any window"},
        {BYTES("\0\1\0\5\0\0\0\1\0\0\0\0"
               "\0\0\0\0\0\0\0\1\0\0\0\1x"),
         "overran"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUF struct buf bytes = {0};

        buf_append(&bytes, cases[i].bytes);
        assert_int_equal(fiber_main(feed_listener, &bytes), -EPROTO);
        assert_says(listener.err, cases[i].reason);
    }
}

TEST(one_byte_past_the_window_is_a_breach)
{
    AUTO_BUF struct buf bytes = {0};

    buf_append(&bytes, BYTES("\0\0\0\1\0\0\0\1\0\4\0\0"));
    buf_printf(&bytes, "%*s", 256 * 1024, "");
    assert_int_equal(fiber_main(feed_listener, &bytes), 0);
    buf_append(&bytes, BYTES("\0\0\0\0\0\0\0\1\0\0\0\1x"));
    assert_int_equal(fiber_main(feed_listener, &bytes), -EPROTO);
}

static int until_cancelled(UNUSED void *unused, UNUSED struct error *err)
{
    while (!fiber_offload_cancelled())
        continue;
    return 7;
}

static void wait_in_three_ways(void *argument)
{
    int *results = argument;

    results[0] = fiber_offload(until_cancelled, NULL, &(struct error){""});
    results[1] = fiber_sleep(1000000);
    SCOPED_SHIELD();
    results[2] = fiber_sleep(1);
}

static int cancel_a_worker(void *results)
{
    AUTO_GROUP struct fiber_group worker = {0};

    fiber_start(&worker, wait_in_three_ways, results);
    return fiber_sleep(1);
}

TEST(cancellation_reaches_a_thread_sticks_and_spares_a_shield)
{
    int results[3] = {1, 1, 1};

    assert_int_equal(fiber_main(cancel_a_worker, results), 0);
    assert_int_equal(results[0], 7);
    assert_int_equal(results[1], -ECANCELED);
    assert_int_equal(results[2], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_that_nobody_reads_stalls_alone_and_loses_nothing),
        cmocka_unit_test(stalled_streams_are_reset_until_the_rest_fit),
        cmocka_unit_test(refusal_timeout_and_loss_each_fail_a_stream),
        cmocka_unit_test(a_breach_of_the_protocol_ends_the_channel),
        cmocka_unit_test(one_byte_past_the_window_is_a_breach),
        cmocka_unit_test(cancellation_reaches_a_thread_sticks_and_spares_a_shield),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
