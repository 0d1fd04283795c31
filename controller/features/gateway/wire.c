#include "controller/features/gateway/wire.h"

#include "lib/protocol/control.h"

#include <fcntl.h>

#define LINE_BYTES_MAX (3 * SERVER_MESSAGE_MAX) /* a call has its arguments and a schema */
#define TREE_BYTES_MAX (4 * MIB)
#define PIECE_SIZE (256 * KIB)
#define BACKLOG_MAX (1 * MIB)
#define STREAMS_MAX 8192
#define ERRNO_MAX 4095

/* A socket that is closed with bytes unread resets its peer, which is how the two are told. */
static int explain(int code, struct error *err)
{
    if (code == -EPIPE || code == -ECONNRESET)
        return error_set(err, ENOTCONN, "the gateway's process died; try again");
    return error_sys(err, code, "no reply came");
}

int wire_open(int socket, struct stream **stream, struct error *err)
{
    AUTO_STREAM struct stream *ours = NULL;
    AUTO_CLOSE int theirs = stream_pair(&ours), copy = -1;
    int r;

    if (theirs < 0)
        return error_sys(err, theirs, "cannot reach the gateway's process");
    while ((r = control_send(socket, &(struct control_message){.version = CONTROL_VERSION},
                             theirs)) == -EAGAIN) {
        if (copy < 0)
            socket = copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
        if ((r = copy < 0 ? -errno : fiber_wait_writable(copy)) < 0)
            break;
    }
    if (r < 0)
        return explain(r, err);
    *stream = TAKE_PTR(ours);
    return 0;
}

void wire_serve(int socket, void (*serve)(void *stream))
{
    AUTO_GROUP struct fiber_group requests = {0};

    for (int r = 0; r == 0 || r == -EBADMSG;) {
        struct control_message unused;
        int fd = -1;

        r = fiber_group_wait(&requests, STREAMS_MAX)
                ?: fiber_wait_readable(socket) ?: control_receive(socket, &unused, &fd);
        if (fd >= 0)
            fiber_start(&requests, serve, stream_from_socket(fd));
        if (r == -EAGAIN)
            r = 0;
    }
}

int wire_send_parts(struct stream *stream, const char *kind, const struct slice *parts,
                    size_t count, struct error *err)
{
    AUTO_BUF struct buf piece = {0};
    int r = buf_printf(&piece, "%s ", kind);

    for (size_t i = 0; i < count; i++) {
        for (struct slice rest = parts[i]; r == 0 && rest.len;
             rest = slice_skip(rest, PIECE_SIZE)) {
            json_append_line(&piece, slice_head(rest, PIECE_SIZE));
            if (piece.len >= PIECE_SIZE) {
                r = stream_write(stream, buf_slice(&piece));
                buf_clear(&piece);
            }
        }
    }
    r = r ?: buf_putc(&piece, '\n') ?: stream_write(stream, buf_slice(&piece));
    return r < 0 ? explain(r, err) : 0;
}

void wire_post(struct outbox *outbox, const char *kind, struct slice body, bool optional)
{
    AUTO_BUF struct buf line = {0};

    if (optional && outbox_backlog(outbox) >= BACKLOG_MAX)
        return;
    buf_printf(&line, "%s ", kind);
    json_append_line(&line, body);
    outbox_put(outbox, buf_slice(&line), slice_of("\n"));
}

void wire_format_error(struct buf *out, int code, const char *words)
{
    buf_printf(out, "{\"errno\":%d,\"words\":", abs(code));
    json_quote(out, slice_of(words));
    buf_putc(out, '}');
}

int wire_read_error(struct slice body, struct error *err)
{
    AUTO_BUF struct buf words = {0};
    int64_t code = EPROTO;

    slice_to_int(json_member(body, "errno"), 1, ERRNO_MAX, &code);
    json_unquote(&words, json_member(body, "words"));
    return error_set(err, (int)code, "%s", buf_string(&words) ?: "it failed");
}

int wire_receive(struct stream *stream, struct wire_message *message, struct error *err)
{
    message->line.max = message->line.max ?: LINE_BYTES_MAX;
    int r = fiber_share() ?: stream_read_line(stream, &message->line);
    if (r < 0)
        return explain(r, err);

    message->body = buf_slice(&message->line);
    if (r > 0 && slice_split(&message->body, ' ', &message->kind) &&
        json_kind(message->body) == JSON_OBJECT && json_check(message->body, err) == 0)
        return slice_is(message->kind, "error") ? wire_read_error(message->body, err)
                                                : !slice_is(message->kind, "result");
    if (stream->ended)
        return error_set(err, ENOLINK,
                         "the gateway's process died, so the call may or may not have run; the "
                         "next call starts it again");
    return error_set(err, EPROTO, "the message is not valid JSON, or is nested too deeply");
}

void wire_reply(struct stream *stream, int outcome, struct slice result, struct error *err)
{
    AUTO_BUF struct buf error = {0};

    if (outcome < 0) {
        wire_format_error(&error, outcome, err->message);
        wire_send(stream, "error", err, buf_slice(&error));
    } else {
        wire_send(stream, "result", err, result.len ? result : slice_of("{}"));
    }
}

int wire_ask(int socket, const char *kind, const cJSON *request, cJSON **result,
             struct stream **kept, struct error *err)
{
    AUTO_WIRE_MESSAGE struct wire_message reply = {0};
    AUTO_STREAM struct stream *stream = NULL;
    AUTO_BUF struct buf text = {0};

    json_print(&text, request);
    int r = wire_open(socket, &stream, err) ?: wire_send(stream, kind, err, buf_slice(&text));
    if (r < 0 || (r = wire_receive(stream, &reply, err)) < 0)
        return r;
    if (r > 0 || reply.body.len > TREE_BYTES_MAX)
        return error_set(err, EPROTO, "the reply to %s makes no sense", kind);
    if ((r = json_parse(reply.body, result, err)) == 0 && kept)
        *kept = TAKE_PTR(stream);
    return r;
}
