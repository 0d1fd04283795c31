#include "controller/features/secrets/process/reply.h"

#include "controller/features/secrets/process/websocket.h"

#define ZLIB_CONST
#include <zlib.h>

#define PAUSE_MS 100

#define ZLIB_OR_GZIP (MAX_WBITS + 32)

struct transfer {
    struct message *reply;
    struct stream *client;
    struct masker masker;
    bool is_chunked, is_packed;
    bool is_mid_stream; /* the packed bytes so far do not end where a whole stream does */
    z_stream zlib;
    struct buf masked, out;
};

static void transfer_free(struct transfer *transfer)
{
    if (transfer->is_packed)
        inflateEnd(&transfer->zlib);
    masker_free(&transfer->masker);
    buf_free(&transfer->masked);
    buf_free(&transfer->out);
}

/* Returns 1 if zlib can unpack its body, 0 if there is no need, and -1 otherwise. */
static int packing_of(const struct message *reply)
{
    struct slice coding = slice_of("");
    size_t count = message_find_header(reply, "Content-Encoding", &coding);

    if (reply->is_complete && !reply->body.len)
        return 0;
    if (count > 1)
        return -1;
    if (message_header_is(coding, HEADER_NAMES("gzip", "x-gzip", "deflate")))
        return 1;
    /* Some hosts put a charset here. No client takes that for compression. */
    return message_header_is(coding, HEADER_NAMES("", "identity", "none", "utf-8")) ? 0 : -1;
}

int reply_check(const struct message *reply, bool websocket_is_wanted, struct error *err)
{
    if (reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS &&
        (!websocket_is_wanted || message_find_header(reply, "Sec-WebSocket-Extensions", NULL)))
        return error_set(err, EPROTO, "it switches to a protocol that was not asked for");
    if (packing_of(reply) < 0)
        return error_set(err, EPROTO,
                         "it is compressed with something other than gzip, so a key in it could "
                         "not be masked");
    return 0;
}

static void put_head(struct transfer *transfer)
{
    const struct message *reply = transfer->reply;
    struct buf *out = &transfer->out;
    struct slice name, value;

    buf_printf(out, "HTTP/1.1 %03d ", reply->status);
    buf_append(out, buf_slice(&reply->subject));
    for (struct slice rest = buf_slice(&reply->headers);
         message_next_header(&rest, &name, &value);) {
        if (message_header_is(name, HEADER_NAMES("Connection", "Trailer", "Transfer-Encoding")) ||
            (transfer->is_packed &&
             message_header_is(name, HEADER_NAMES("Content-Encoding", "Content-Length"))))
            continue;
        buf_printf(out, "\r\n%.*s: %.*s", (int)name.len, name.data, (int)value.len, value.data);
    }
    mask_set_apply(transfer->masker.set, out, 0);
    if (transfer->is_chunked)
        buf_puts(out, "\r\nTransfer-Encoding: chunked");
    if (reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        buf_puts(out, "\r\nConnection: Upgrade");
    else if (reply->wants_close && reply->status >= HTTP_STATUS_OK)
        buf_puts(out, "\r\nConnection: close");
    buf_puts(out, "\r\n\r\n");
}

static int send_masked(struct transfer *transfer, bool is_last, struct error *err)
{
    message_put_body(&transfer->out, buf_slice(&transfer->masked), transfer->is_chunked, is_last);
    int r = stream_write(transfer->client, buf_slice(&transfer->out));

    buf_clear(&transfer->masked);
    buf_clear(&transfer->out);
    return r < 0 ? error_sys(err, r, "the client has gone") : 0;
}

/* A few bytes may unpack to very many, so they are sent as they are made. */
static int unpack(struct transfer *transfer, struct slice packed, struct error *err)
{
    AUTO_FREE Bytef *piece = xmalloc(MESSAGE_PIECE_MAX);
    z_stream *zlib = &transfer->zlib;
    int r = 0;

    zlib->next_in = (const Bytef *)packed.data;
    zlib->avail_in = (uInt)packed.len;
    for (bool has_more = packed.len; r == 0 && has_more;) {
        zlib->next_out = piece;
        zlib->avail_out = MESSAGE_PIECE_MAX;
        int outcome = inflate(zlib, Z_SYNC_FLUSH);
        if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR)
            return error_set(err, EPROTO, "its compressed body is damaged");
        masker_feed(&transfer->masker, SLICE(piece, MESSAGE_PIECE_MAX - zlib->avail_out),
                    &transfer->masked);

        transfer->is_mid_stream = outcome != Z_STREAM_END;
        has_more = zlib->avail_in || (transfer->is_mid_stream && !zlib->avail_out);
        if (!transfer->is_mid_stream)
            inflateReset(zlib);
        if (has_more)
            r = fiber_share() ?: send_masked(transfer, false, err);
    }
    return r;
}

static bool has_paused(struct message *reply)
{
    SCOPED_TIMEOUT(PAUSE_MS);

    return message_await(reply) == -ETIMEDOUT;
}

static int read_more(struct transfer *transfer, struct error *err)
{
    int r = 0;

    if (transfer->masker.held.len && has_paused(transfer->reply)) {
        masker_pause(&transfer->masker, &transfer->masked);
        r = send_masked(transfer, false, err);
    }
    return r ?: message_read_more(transfer->reply, err);
}

static int relay_body(struct transfer *transfer, struct error *err)
{
    const struct message *reply = transfer->reply;

    for (;;) {
        int r = 0;

        if (transfer->is_packed)
            r = unpack(transfer, buf_slice(&reply->body), err);
        else
            masker_feed(&transfer->masker, buf_slice(&reply->body), &transfer->masked);
        if (r == 0 && reply->is_complete)
            break;
        r = r ?: send_masked(transfer, false, err) ?: read_more(transfer, err);
        if (r < 0)
            return r;
    }
    if (transfer->is_mid_stream)
        return error_set(err, EPROTO, "its compressed body was cut short");
    /* Even a host that says farewell in TLS may have given up, since its client seemed gone. */
    if (reply->has_length || reply->is_chunked)
        masker_finish(&transfer->masker, &transfer->masked);
    else
        masker_finish_cut(&transfer->masker, &transfer->masked);
    return send_masked(transfer, true, err);
}

static int relay_websocket(struct transfer *transfer, struct error *err)
{
    CLEANUP(websocket_free) struct websocket socket = {.masker.set = transfer->masker.set};
    int r;

    while ((r = message_read_raw(transfer->reply)) > 0) {
        if (websocket_mask(&socket, buf_slice(&transfer->reply->body), &transfer->out) < 0)
            return error_set(err, EPROTO, "its WebSocket frames are malformed");
        if ((r = send_masked(transfer, false, err)) < 0)
            return r;
    }
    return r < 0 ? error_sys(err, r, "it was cut short") : 0;
}

int reply_relay(struct message *reply, const struct mask_set *masks, struct stream *client,
                struct error *err)
{
    CLEANUP(transfer_free) struct transfer transfer = {reply, client, .masker.set = masks};

    transfer.is_packed = packing_of(reply) > 0;
    transfer.is_chunked =
        !reply->is_old && !reply->has_no_body && (transfer.is_packed || !reply->has_length);
    if (transfer.is_packed && inflateInit2(&transfer.zlib, ZLIB_OR_GZIP) != Z_OK)
        return error_sys(err, ENOMEM, "cannot unpack it");
    put_head(&transfer);
    int r = relay_body(&transfer, err);
    if (r == 0 && reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        r = relay_websocket(&transfer, err);
    return r;
}
