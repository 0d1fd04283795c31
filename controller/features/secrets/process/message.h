/*
 * Reads HTTP/1 requests or replies from a stream, one after another, with llhttp. A body comes in
 * pieces, without its chunks' framing. Trailers are dropped.
 */
#pragma once

#include "lib/io/stream.h"

#include <llhttp.h>

#define MESSAGE_HEAD_MAX (64 * KIB)
#define MESSAGE_PIECE_MAX (64 * KIB)

/* Fill in the first two. */
struct message {
    struct stream *stream;
    llhttp_type_t type;

    const char *method; /* of a request */
    int status;         /* of a reply */
    bool is_old;        /* HTTP/1.0 */
    bool is_chunked, has_length;
    bool has_no_body;   /* a reply that can have none, whatever its headers say */
    bool wants_close;   /* no other message follows it */
    bool upgrades;      /* another protocol follows it */
    struct buf subject; /* a request's target, or a reply's reason */
    struct buf headers; /* names and values in turn, each ended by a NUL */

    struct buf body;  /* what the last read brought */
    bool is_complete; /* that was the end of it */

    llhttp_t parser;
    struct buf input; /* read, and not yet parsed */
    bool has_head, answers_head;
};

/* Waits until the next one has begun. Returns 1, or 0 if the stream ends instead. */
int message_await(struct message *message);

/*
 * Reads up to the end of the headers, and perhaps some of the body. A reply needs to know whether
 * it `answers_head`. Both fail with -EPROTO for what is not HTTP, and -EMSGSIZE for too much.
 */
int message_read_head(struct message *message, bool answers_head, struct error *err);
int message_read_more(struct message *message, struct error *err);

/* After an upgrade: the next bytes as they are, in `body`. Returns 1, or 0 at the end. */
int message_read_raw(struct message *message);

/* Walks the headers: start with *rest as buf_slice(&message->headers). */
bool message_next_header(struct slice *rest, struct slice *name, struct slice *value);

/* How many headers have that name. *value, which may be NULL, gets the last. */
size_t message_find_header(const struct message *message, const char *name, struct slice *value);

/* Whether `name` is among those of a list that ends with NULL, in any letter case. */
bool message_header_is(struct slice name, const char *const *names);
#define HEADER_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Appends one piece of a body, in a chunk if `is_chunked`; and then its end, if `is_last`. */
void message_put_body(struct buf *out, struct slice piece, bool is_chunked, bool is_last);

void message_free(struct message *message);
#define AUTO_MESSAGE CLEANUP(message_free)
