/*
 * HTTP/1.1 for fibers, on libmicrohttpd. It is handed connections, holds them to limits, and knows
 * nothing of what is served on them.
 */
#pragma once

#include "lib/io/budget.h"
#include "lib/io/stream.h"

#include <microhttpd.h> /* for the names of statuses */

struct http_incoming {
    struct http_group *group;
    void *context;                     /* its connection's */
    const char *method, *path, *query; /* as they were sent; `query` may be NULL */
    struct buf body;
    size_t body_max; /* the group's, which `is_trusted` may lower */
    bool too_large;  /* so the body is missing, and the answer ends the connection */
};

/*
 * Memory for large requests and replies. A body waits for `body_max` of the first, and a reply that
 * does not fit in the second ends its connection.
 */
struct http_quota {
    struct budget bodies, replies;
};
#define HTTP_QUOTAS 2

/* Connections that share a handler and limits. */
struct http_group {
    /* Runs in a fiber of its own, once the body has arrived. With no answer, the connection ends.
     */
    void (*handle)(struct http_incoming *request);
    size_t body_max;

    /*
     * Optional, and must not wait: judges a request by its headers. Until that has passed, it is a
     * stranger's, with a few seconds, a few kilobytes, and a place among a bounded number. That
     * holds for each request, since a tunnel sends everyone's over the same connections. It only
     * sets limits: `handle` gets strangers' requests too.
     */
    bool (*is_trusted)(struct http_incoming *request);

    /* Optional, in place of lib/io/message_budget.h: its own, and one that it shares. */
    struct http_quota *quotas[HTTP_QUOTAS];
};

/* Serves one connection, until that and its last handler have ended. Cancelling ends both. */
void http_serve_stream(struct http_group *group, struct stream *stream, void *context);

/* For fiber_start: serves all who connect, until it is cancelled. */
struct http_listener {
    struct http_group *group;
    int fd;
    void *context;
};
void http_listen(void *listener);

/* A request header's value, which is also a C string; or SLICE_NONE. */
struct slice http_get_header(struct http_incoming *request, const char *name);

/* The connection's socket, to ask about and not to use; or -1. */
int http_socket(struct http_incoming *request);

/* If the client hangs up while the handler runs, sets *cancelled and cancels the handler. */
void http_cancel_on_hang_up(struct http_incoming *request, bool *cancelled);

/* A header of the answer, before that begins. It is left out if the value has a line break. */
void http_add_header(struct http_incoming *request, const char *name, const char *value);

/* The answer leaves when the handler returns. `type` is NULL if there is no body. */
void http_reply(struct http_incoming *request, unsigned status, const char *type,
                struct slice body);

/* The same, taking the body and the share that pays for it. After events, the body is the last. */
void http_reply_with(struct http_incoming *request, unsigned status, const char *type,
                     struct buf *body, struct budget_share *share);

/* Makes the answer a stream of server-sent events, and sends one line; a comment if it is empty. */
void http_send_event(struct http_incoming *request, struct slice data);

/* The bytes of events that have not left yet. */
size_t http_backlog(struct http_incoming *request);

/*
 * An answer in pieces, of `length` bytes or MHD_SIZE_UNKNOWN. A write waits for the client, and
 * fails once that has gone. The body ends when the handler returns; after http_abort the client
 * sees that it was cut short.
 */
void http_begin_body(struct http_incoming *request, unsigned status, const char *type,
                     uint64_t length);
int http_write(struct http_incoming *request, struct slice bytes);
void http_abort(struct http_incoming *request);

/* Ends a stranger's limits, for a handler that had to wait to learn who is asking. */
void http_trust(struct http_incoming *request);
