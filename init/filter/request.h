/*
 * HTTP/1 requests from inside: which host each names, and where it ends. Only one spelling of each
 * is accepted, so that no server can find a request where this finds none. All else is -EBADMSG.
 */
#pragma once

#include "init/filter/place.h"
#include "lib/io/stream.h"

struct plain_request {
    struct buf head;    /* as it came, with its empty line */
    struct place place; /* the host is empty if it names none */
    size_t target_at;   /* where in the head its target begins */
    size_t upgrade_at;  /* and its Upgrade header; 0 if it has none */
    bool is_connect, is_absolute, wants_websocket;

    enum {
        BODY_NONE,
        BODY_COUNTED,
        BODY_FIRST_CHUNK,
        BODY_LATER_CHUNK,
    } body;
    int64_t body_bytes;
};

static inline void plain_request_free(struct plain_request *request)
{
    buf_free(&request->head);
}
#define AUTO_REQUEST CLEANUP(plain_request_free)

/* Whether a connection's first bytes hold a request's line, or with `in_part` might begin one. */
bool plain_request_begins(struct slice bytes, bool in_part);

/* Replaces *request with the next. Returns 1, or 0 if the stream has ended. */
int plain_request_read(struct stream *client, struct plain_request *request);

/* Renames the Upgrade header, so that the connection goes on in HTTP/1. */
void plain_request_forbid_upgrade(struct plain_request *request);

/*
 * The next piece of its body: `framing` is replaced with what was read, and then *bytes more must
 * be taken from the stream. Returns 1, or 0 once the body has ended.
 */
int plain_request_next_piece(struct stream *client, struct plain_request *request,
                             struct buf *framing, int64_t *bytes);
