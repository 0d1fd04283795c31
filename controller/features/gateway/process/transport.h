/* What lies between an upstream and the way in which its messages travel. */
#pragma once

#include "controller/features/gateway/process/upstream.h"

struct transport {
    /* Sets upstream->connection. `close` follows even if this fails, but not upstream_renew. */
    int (*open)(struct upstream *upstream, struct error *err);

    /* Does not wait. `call` is NULL for a message that gets no reply. */
    void (*send)(struct upstream *upstream, struct slice message, struct upstream_call *call);

    /* Optional: the handshake is over. */
    void (*established)(struct upstream *upstream);
    void (*close)(struct upstream *upstream);

    bool carries_each_call; /* so that dropping the carrier cancels a modern call */
};

extern const struct transport transport_process, transport_container, transport_http;

/* A message has come: on the carrier of the call `carried`, or with 0 on a shared stream. */
void upstream_receive(struct upstream *upstream, struct buf *message, int64_t carried);

/* The server has forgotten the handshake. New calls wait for another, and open ones go on. */
void upstream_renew(struct upstream *upstream);

/* The call, while it is open. */
struct upstream_call *upstream_find_call(struct upstream *upstream, int64_t id);
void upstream_fail_call(struct upstream_call *call, int code, const char *message);

/* Sends a message that gets no reply. `members` follow "jsonrpc", as JSON text. */
void upstream_tell(struct upstream *upstream, const char *members, ...) PRINTF(2);

/* Agrees on a protocol version. -ECONNRESET from a probe means that the server died of it. */
int upstream_probe(struct upstream *upstream, struct error *err);
int upstream_initialize(struct upstream *upstream, struct error *err);

/* Asks a modern server to be told of changes. */
void upstream_listen(struct upstream *upstream);

/* Asks the controller for what ../fill.h describes. For an image, that starts its `container`. */
int upstream_fill(struct upstream *upstream, const char *rejected, cJSON **filled,
                  struct stream **container, struct error *err);

/* A server that repeats a credential that it was given must not get it into a workstation. */
void upstream_mask(const struct upstream *upstream, struct buf *text);
