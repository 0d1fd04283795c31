/* MCP's newline-delimited transport: stdio, Unix sockets, and the streams of a channel. */
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/io/message_budget.h"
#include "lib/io/outbox.h"
#include "lib/mcp/mcp.h"

/* Past any of these, the connection is not read until some request has ended or been sent. */
#define IN_FLIGHT_MAX 1024
#define IN_FLIGHT_BYTES_MAX (2 * MCP_MESSAGE_MAX)
#define BACKLOG_PAUSE (1 * MIB)

#define OVERSIZED_TAIL 256

/* A connection that may only be taken over has no reason to keep us waiting. */
#define OPENING_TIMEOUT_MS 10000

struct connection {
    struct stream *stream;
    const struct mcp_server *server;
    void *context;
    struct outbox outbox;
    struct mcp_requests in_flight;
    struct fiber *reader;
    struct fiber_group handlers, writer;
    size_t held_bytes;
    struct budget_share line_share; /* of the message that is being read */
};

struct incoming {
    struct mcp_exchange exchange;
    struct buf message;
    struct budget_share share; /* the message's */
};

static void send_line(struct connection *connection, struct slice message)
{
    outbox_put(&connection->outbox, message, slice_of("\n"));
}

/* A client that is behind with its reading loses notifications, never replies. */
static void notify(struct mcp_exchange *exchange, struct slice message)
{
    struct connection *connection = exchange->transport;

    if (!exchange->accepted &&
        !mcp_is_behind(connection->server, outbox_backlog(&connection->outbox)))
        send_line(connection, message);
}

static int take_stream(struct mcp_exchange *exchange, struct slice reply, struct stream **stream)
{
    struct connection *connection = exchange->transport;

    send_line(connection, reply);
    *stream = connection->stream;
    return outbox_wait_below(&connection->outbox, 1);
}

/* With no mark, waits for room in the outbox; with one, for that much to have been sent. */
static int wait_for_a_period(struct connection *connection, uint64_t mark)
{
    SCOPED_TIMEOUT(connection->server->budgeted ? MESSAGE_PERIOD_SECONDS * 1000 : -1);

    return mark ? outbox_wait_sent(&connection->outbox, mark)
                : outbox_wait_below(&connection->outbox, BACKLOG_PAUSE);
}

static int wait_for_client(struct connection *connection, const struct budget_share *share,
                           uint64_t mark)
{
    for (;;) {
        uint64_t before = connection->outbox.sent;

        int r = wait_for_a_period(connection, mark);
        if (r != -ETIMEDOUT || fiber_status() < 0)
            return r;
        if (message_is_in_the_way(share, connection->outbox.sent - before))
            fiber_cancel(connection->reader);
    }
}

static void send_reply(struct connection *connection, struct mcp_exchange *exchange)
{
    mcp_exchange_hold(exchange, outbox_backlog(&connection->outbox));
    if (wait_for_client(connection, &exchange->share, 0) < 0)
        return;
    send_line(connection, buf_slice(&exchange->reply));
    buf_free(&exchange->reply);
    if (exchange->share.bytes && outbox_backlog(&connection->outbox))
        wait_for_client(connection, &exchange->share, connection->outbox.put);
}

static void handle(void *argument)
{
    AUTO_FREE struct incoming *incoming = argument;
    struct mcp_exchange *exchange = &incoming->exchange;
    struct connection *connection = exchange->transport;
    size_t len = incoming->message.len;

    mcp_exchange_run(exchange, buf_slice(&incoming->message));
    buf_free(&incoming->message);
    budget_release(&incoming->share);
    if (exchange->reply.len && !exchange->cancelled)
        send_reply(connection, exchange);
    connection->held_bytes -= len;
    buf_free(&exchange->reply);
    budget_release(&exchange->share);
}

static struct incoming *take_message(struct connection *connection, struct buf *line)
{
    struct incoming *incoming = NEW(struct incoming);

    incoming->message = TAKE_VALUE(*line, BUF_LIMITED(line->max));
    incoming->share = TAKE_SHARE(connection->line_share);
    incoming->exchange = (struct mcp_exchange){.server = connection->server,
                                               .context = connection->context,
                                               .transport = connection,
                                               .in_flight = &connection->in_flight,
                                               .notify = notify};
    connection->held_bytes += incoming->message.len;
    return incoming;
}

/* Only the ends of an oversized message are seen. Some clients put its id first, and some last. */
static struct slice last_id(struct slice tail)
{
    struct slice id = SLICE_NONE;

    for (; !id.len && tail.len; tail = slice_skip(tail, 1)) {
        struct slice cursor = tail, key, value;

        if (json_next(&cursor, &key, &value) && json_string_is(key, "id") && slice_is(cursor, "}"))
            id = value;
    }
    return mcp_is_id(id) ? id : SLICE_NONE;
}

static int refuse_oversized(struct connection *connection, struct buf *head)
{
    AUTO_BUF struct buf piece = BUF_LIMITED(MESSAGE_SMALL_MAX), id = {0}, tail = {0}, reply = {0};
    struct slice first_id = json_member(buf_slice(head), "id");
    char limit[UNITS_TEXT_SIZE];
    struct error err;
    int r;

    /* The rest may take any time to come, so the start is let go first. */
    buf_append(&id, mcp_is_id(first_id) ? first_id : SLICE_NONE);
    buf_append(&tail, slice_skip(buf_slice(head), head->len - OVERSIZED_TAIL));
    buf_free(head);
    budget_release(&connection->line_share);
    do {
        r = stream_read_line(connection->stream, &piece);
        buf_append(&tail, buf_slice(&piece));
        buf_consume(&tail, tail.len - OVERSIZED_TAIL);
    } while (r == -EMSGSIZE);

    error_format(&err, 0, "the message is larger than the limit of %s; send it in parts",
                 units_format_size((int64_t)head->max, limit));
    mcp_format_error(&reply, id.len ? buf_slice(&id) : last_id(buf_slice(&tail)),
                     MCP_INVALID_REQUEST, err.message);
    send_line(connection, buf_slice(&reply));
    return r;
}

static int read_line(struct connection *connection, struct buf *line)
{
    if (!connection->server->budgeted)
        return stream_read_line(connection->stream, line);
    return message_read_line(connection->stream, line, &message_requests, &connection->line_share);
}

/* Returns 1 with a message in *line, or 0 at the end. */
static int read_message(struct connection *connection, struct buf *line)
{
    SCOPED_TIMEOUT(connection->server->streams_only ? OPENING_TIMEOUT_MS : -1);

    for (;;) {
        int r = outbox_wait_below(&connection->outbox, BACKLOG_PAUSE);
        while (r == 0 && (connection->handlers.count >= IN_FLIGHT_MAX ||
                          connection->held_bytes >= IN_FLIGHT_BYTES_MAX))
            r = fiber_wait(&connection->handlers.shrunk);
        if (r == 0)
            r = read_line(connection, line);
        if (r == -EMSGSIZE && !connection->server->streams_only)
            r = refuse_oversized(connection, line);
        if (r <= 0)
            return r;

        /* PowerShell puts a byte order mark before what it pipes. */
        if (slice_starts_with(buf_slice(line), UTF8_BOM))
            buf_consume(line, strlen(UTF8_BOM));
        if (slice_trim(buf_slice(line)).len)
            return 1;
        buf_free(line);
        budget_release(&connection->line_share);
    }
}

static void run_writer(void *argument)
{
    struct connection *connection = argument;

    if (outbox_drain(&connection->outbox, connection->stream) < 0)
        fiber_group_cancel(&connection->handlers);
}

/* Returns 0 once the input has ended in good order. */
static int serve_requests(struct connection *connection)
{
    AUTO_BUF struct buf line = BUF_LIMITED(connection->server->message_max ?: MCP_MESSAGE_MAX);
    int r;

    for (bool first = true; (r = read_message(connection, &line)) > 0; first = false) {
        bool takes_over = first && mcp_wants_stream(connection->server, buf_slice(&line));
        if (!takes_over && connection->server->streams_only)
            return -EPROTO;

        struct incoming *incoming = take_message(connection, &line);
        if (takes_over) {
            incoming->exchange.take_stream = take_stream;
            handle(incoming);
            return 0;
        }
        fiber_start(&connection->handlers, handle, incoming);
    }
    return r;
}

/* Runs after every handler started before it has begun, and so has said whether it is endless. */
static void end_endless_requests(void *argument)
{
    struct connection *connection = argument;
    struct mcp_request *request;

    LIST_FOREACH(request, &connection->in_flight, link)
        if (request->endless)
            fiber_cancel(request->fiber);
}

void mcp_serve_lines(struct stream *stream, const struct mcp_server *server, void *context)
{
    struct connection connection = {
        .stream = stream, .server = server, .context = context, .reader = fiber_self()};

    fiber_start(&connection.writer, run_writer, &connection);
    int r = serve_requests(&connection);
    budget_release(&connection.line_share);
    if (r == 0) {
        fiber_start(&connection.handlers, end_endless_requests, &connection);
        r = fiber_group_wait(&connection.handlers, 0);
    }
    fiber_group_stop(&connection.handlers);
    outbox_close(&connection.outbox);
    if (r == 0)
        fiber_group_wait(&connection.writer, 0);
    fiber_group_stop(&connection.writer);
    outbox_free(&connection.outbox);
}
