/* A frame is a byte for its type, three for its length, most significant first, and its payload. */
#include "lib/protocol/attach.h"

#include <arpa/inet.h>

#define LENGTH_BITS 24

int attach_write(struct stream *stream, enum attach_frame type, struct slice payload)
{
    uint32_t header = htonl((uint32_t)type << LENGTH_BITS | (uint32_t)payload.len);
    AUTO_BUF struct buf frame = BUF_LIMITED(sizeof(header) + ATTACH_FRAME_MAX);

    buf_append(&frame, SLICE(&header, sizeof(header)));
    return buf_append(&frame, payload) ?: stream_write(stream, buf_slice(&frame));
}

int attach_write_number(struct stream *stream, enum attach_frame type, uint32_t number)
{
    number = htonl(number);
    return attach_write(stream, type, SLICE(&number, sizeof(number)));
}

int attach_read(struct stream *stream, struct buf *payload)
{
    uint32_t header;

    int r = stream_read_exact(stream, &header, sizeof(header));
    if (r <= 0)
        return r;

    size_t len = ntohl(header) & ((1u << LENGTH_BITS) - 1);
    int type = (int)(ntohl(header) >> LENGTH_BITS);
    if (!type || len > ATTACH_FRAME_MAX)
        return -EPROTO;
    buf_clear(payload);
    if (!len)
        return type;

    char *space = buf_reserve(payload, len);
    r = space ? stream_read_exact(stream, space, len) : -ENOBUFS;
    if (r <= 0)
        return r ?: -EPIPE;
    buf_commit(payload, len);
    return type;
}

uint32_t attach_number(struct slice payload)
{
    uint32_t number = 0;

    if (payload.len == sizeof(number))
        memcpy(&number, payload.data, sizeof(number));
    return ntohl(number);
}
