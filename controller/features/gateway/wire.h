/*
 * How the controller and the gateway's process talk. Either may ask. Each request has a pair of
 * sockets to itself, one of which is passed over the socket that joins the two, so nothing waits
 * behind anything else, and hanging up cancels.
 *
 * A message is a line: a word for its kind, a space and a JSON object. The first is the request,
 * and the last is a "result", or an "error" with an errno and its words.
 *
 * If the peer has gone, these fail with -ENOTCONN when it had not read the request, and otherwise
 * with -ENOLINK.
 */
#pragma once

#include "controller/base/process.h"
#include "lib/io/outbox.h"
#include "lib/json/json.h"

#define WIRE_FD PROCESS_SOCKET_FD /* in the process: the socket that joins the two */

/* The method of a call whose params are a client's response to a server's question. */
#define WIRE_ANSWER "berth/answer"

#define SERVER_MESSAGE_MAX (16 * MIB)
#define SERVER_MESSAGE_TOO_LARGE "it sent a message larger than the limit of 16 MiB"
#define SERVER_MESSAGE_SMALL (128 * KIB) /* only larger ones count against a budget */

struct wire_message {
    struct buf line;         /* its `max` may be set beforehand */
    struct slice kind, body; /* within the line; the body has been checked */
};

static inline void wire_message_free(struct wire_message *message)
{
    buf_free(&message->line);
}
#define AUTO_WIRE_MESSAGE CLEANUP(wire_message_free)

/* `socket` may be closed while this waits. */
int wire_open(int socket, struct stream **stream, struct error *err);

/* Until the peer hangs up, runs `serve` in a fiber for each request, and gives it the stream. */
void wire_serve(int socket, void (*serve)(void *stream));

/* The body is given in parts, so that a large one need not be copied. */
int wire_send_parts(struct stream *stream, const char *kind, const struct slice *parts,
                    size_t count, struct error *err);
#define wire_send(stream, kind, err, ...)                                                          \
    wire_send_parts(stream, kind, (const struct slice[]){__VA_ARGS__},                             \
                    ARRAY_SIZE(((const struct slice[]){__VA_ARGS__})), err)

/* The same without waiting. One that is `optional` is dropped if the peer is far behind. */
void wire_post(struct outbox *outbox, const char *kind, struct slice body, bool optional);

/* Returns 0 for a result and 1 for any other message. An error fails as it says. */
int wire_receive(struct stream *stream, struct wire_message *message, struct error *err);

/* Appends the body of an error, and turns one back into a failure. */
void wire_format_error(struct buf *out, int code, const char *words);
int wire_read_error(struct slice body, struct error *err);

/* Sends the last message: the error in `err` if `outcome` is negative, and otherwise `result`. */
void wire_reply(struct stream *stream, int outcome, struct slice result, struct error *err);

/* A small request and its result. With `kept`, the stream stays open for what follows. */
int wire_ask(int socket, const char *kind, const cJSON *request, cJSON **result,
             struct stream **kept, struct error *err);
