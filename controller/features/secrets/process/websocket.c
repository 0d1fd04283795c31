#include "controller/features/secrets/process/websocket.h"

/* The first byte of a frame. */
#define IS_FINAL 0x80
#define EXTENSION_BITS 0x70
#define IS_CONTROL 0x08
#define OPCODE_BITS 0x0f
#define CONTINUATION 0

/* The second: a length, or that one follows. Only a client may set its top bit. */
#define SHORT_LENGTH_MAX 125
#define TWO_BYTE_LENGTH 126
#define EIGHT_BYTE_LENGTH 127

#define HEADER_MIN 2

static size_t length_bytes(uint8_t second)
{
    return second == EIGHT_BYTE_LENGTH ? sizeof(uint64_t)
           : second == TWO_BYTE_LENGTH ? sizeof(uint16_t)
                                       : 0;
}

static bool has_header(const struct websocket *socket)
{
    return socket->header_len >= HEADER_MIN &&
           socket->header_len == HEADER_MIN + length_bytes(socket->header[1]);
}

static int begin_frame(struct websocket *socket)
{
    uint8_t first = socket->header[0], second = socket->header[1];

    if (first & EXTENSION_BITS || second > EIGHT_BYTE_LENGTH ||
        (first & IS_CONTROL && second > SHORT_LENGTH_MAX))
        return -EPROTO;
    socket->remaining = second <= SHORT_LENGTH_MAX ? second : 0;
    for (size_t i = HEADER_MIN; i < socket->header_len; i++)
        socket->remaining = socket->remaining << CHAR_BIT | socket->header[i];
    if (!(first & IS_CONTROL) && (first & OPCODE_BITS) != CONTINUATION)
        socket->opcode = first & OPCODE_BITS;
    return 0;
}

static void put_frame(struct buf *out, uint8_t first, struct slice payload)
{
    uint8_t second = payload.len <= SHORT_LENGTH_MAX ? (uint8_t)payload.len
                     : payload.len <= UINT16_MAX     ? TWO_BYTE_LENGTH
                                                     : EIGHT_BYTE_LENGTH;

    buf_putc(out, (char)first);
    buf_putc(out, (char)second);
    for (size_t i = length_bytes(second); i-- > 0;)
        buf_putc(out, (char)((uint64_t)payload.len >> (i * CHAR_BIT)));
    buf_append(out, payload);
}

static void take_control(struct websocket *socket, struct slice piece, struct buf *out)
{
    buf_append(&socket->control, piece);
    if (socket->remaining)
        return;
    mask_set_apply(socket->masker.set, &socket->control, 0);
    put_frame(out, socket->header[0], buf_slice(&socket->control));
    buf_clear(&socket->control);
}

static void take_data(struct websocket *socket, struct slice piece, struct buf *out)
{
    bool ends_message = !socket->remaining && socket->header[0] & IS_FINAL;
    AUTO_BUF struct buf masked = {0};

    masker_feed(&socket->masker, piece, &masked);
    if (ends_message)
        masker_finish(&socket->masker, &masked);
    if (masked.len || ends_message)
        put_frame(out, TAKE_VALUE(socket->opcode, CONTINUATION) | (ends_message ? IS_FINAL : 0),
                  buf_slice(&masked));
}

int websocket_mask(struct websocket *socket, struct slice bytes, struct buf *out)
{
    while (bytes.len) {
        if (!has_header(socket)) {
            socket->header[socket->header_len++] = (uint8_t)bytes.data[0];
            bytes = slice_skip(bytes, 1);
            if (!has_header(socket))
                continue;
            if (begin_frame(socket) < 0)
                return -EPROTO;
        }
        struct slice piece = slice_head(bytes, (size_t)MIN(socket->remaining, bytes.len));

        bytes = slice_skip(bytes, piece.len);
        socket->remaining -= piece.len;
        if (socket->header[0] & IS_CONTROL)
            take_control(socket, piece, out);
        else
            take_data(socket, piece, out);
        if (!socket->remaining)
            socket->header_len = 0;
    }
    return 0;
}

void websocket_free(struct websocket *socket)
{
    masker_free(&socket->masker);
    buf_free(&socket->control);
}
