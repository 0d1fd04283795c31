#include "controller/features/dashboard/streams.h"

#include "controller/features/dashboard/calls.h"
#include "controller/serve/mcp_http.h"
#include "lib/mcp/rpc.h"
#include "lib/protocol/attach.h"

#include <arpa/inet.h>

#define ID_HEADER "Berth-Stream"
#define ID_SIZE (16 + 1)
#define STREAMS_MAX 32
#define KEEP_ALIVE_MS (15 * 1000) /* a proxy ends an answer that stays silent */
#define FRAME_LENGTH_BITS 24

struct page_stream {
    LIST_ENTRY(page_stream) entry;
    char id[ID_SIZE];
    const struct login *login;
    struct fiber *handler;
    struct stream *near, *far; /* a pair of sockets, with calls_server at the far end */
    struct fiber_group server;
    struct fiber_lock sending;
};

static LIST_HEAD(, page_stream) streams;
static size_t stream_count;

static void serve_far_end(void *far)
{
    mcp_serve_lines(far, &calls_server, &CALLS_PRINCIPAL);
    stream_finish(far);
}

/* Closing the far end fails every sender, so their lock comes free. */
static void release(struct page_stream *stream)
{
    SCOPED_SHIELD();

    LIST_REMOVE(stream, entry);
    stream_count--;
    fiber_group_stop(&stream->server);
    stream_close(stream->far);
    fiber_lock(&stream->sending);
    stream_close(stream->near);
}

static int open_method(struct page_stream *stream, struct slice body, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = NULL;

    if (stream_count > STREAMS_MAX)
        return error_set(err, EBUSY, "%d terminals and logs are open; close one", STREAMS_MAX);
    int fd = stream_pair(&stream->near);
    if (fd < 0)
        return error_sys(err, fd, "cannot open a stream");
    stream->far = stream_from_socket(fd);
    fiber_start(&stream->server, serve_far_end, stream->far);
    return json_parse(body, &params, err)
               ?: rpc_call(stream->near, "berth/open", params, &result, err);
}

static bool stays_silent(struct stream *stream)
{
    struct slice next;
    SCOPED_TIMEOUT(KEEP_ALIVE_MS);

    return stream_peek(stream, &next) == -ETIMEDOUT;
}

static void pass_frames(struct page_stream *stream, struct http_incoming *request)
{
    AUTO_BUF struct buf payload = {0};

    for (int r = 0; r == 0 && wall_ms() < stream->login->expires_at; buf_clear(&payload)) {
        int type = stays_silent(stream->near) ? ATTACH_STDOUT : attach_read(stream->near, &payload);
        if (type <= 0)
            return;

        uint32_t header = htonl((uint32_t)type << FRAME_LENGTH_BITS | (uint32_t)payload.len);
        r = http_write(request, SLICE(&header, sizeof(header)))
                ?: http_write(request, buf_slice(&payload));
        r = r ?: type == ATTACH_END ? -EPIPE : fiber_share();
    }
}

void streams_open(struct http_incoming *request, const struct login *login)
{
    static bool has_hung_up; /* cancelling the handler says enough */
    CLEANUP(release) struct page_stream stream = {.login = login, .handler = fiber_self()};
    struct error err;

    LIST_INSERT_HEAD(&streams, &stream, entry);
    stream_count++;
    random_hex(stream.id, sizeof(stream.id));
    http_cancel_on_hang_up(request, &has_hung_up);
    if (open_method(&stream, buf_slice(&request->body), &err) < 0) {
        mcp_http_refuse(request, MHD_HTTP_CONFLICT, err.message);
        return;
    }
    http_add_header(request, ID_HEADER, stream.id);
    http_add_header(request, "Cache-Control", "no-store");
    http_begin_body(request, MHD_HTTP_OK, "application/octet-stream", MHD_SIZE_UNKNOWN);
    pass_frames(&stream, request);
}

void streams_send(struct http_incoming *request, const struct login *login)
{
    struct slice id = http_get_header(request, ID_HEADER);
    struct page_stream *stream;

    LIST_FOREACH(stream, &streams, entry)
        if (slice_is(id, stream->id) && streq(stream->login->hash, login->hash))
            break;

    int r = stream ? fiber_lock(&stream->sending) : -ENOENT;
    if (r == 0) {
        r = stream_write(stream->near, buf_slice(&request->body));
        fiber_unlock(&stream->sending);
    }
    if (r < 0)
        mcp_http_refuse(request, MHD_HTTP_GONE, "this terminal has ended");
    else
        http_reply(request, MHD_HTTP_NO_CONTENT, NULL, SLICE_NONE);
}

void streams_end(const struct login *login)
{
    const struct page_stream *stream;

    LIST_FOREACH(stream, &streams, entry)
        if (!login || streq(stream->login->hash, login->hash))
            fiber_cancel(stream->handler);
}
