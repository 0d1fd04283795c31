/*
 * Masks what a WebSocket server sends (RFC 6455, with no extension). A message is masked as a
 * whole, however it is split into frames, and is passed on as it comes, so it may leave in other
 * frames.
 */
#pragma once

#include "controller/features/secrets/process/masker.h"

#define WEBSOCKET_HEADER_MAX 10

/* Fill in masker.set. */
struct websocket {
    struct masker masker;

    uint8_t header[WEBSOCKET_HEADER_MAX]; /* of the frame that is coming */
    size_t header_len;
    uint64_t remaining; /* of its payload */
    uint8_t opcode;     /* for the next piece of the message */
    struct buf control; /* the payload of a ping, a pong or a close */
};

/* Appends whole frames to `out`. -EPROTO if these are not a server's frames. */
int websocket_mask(struct websocket *socket, struct slice bytes, struct buf *out);

void websocket_free(struct websocket *socket);
