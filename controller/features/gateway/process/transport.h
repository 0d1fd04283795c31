/* What lies between an upstream and the way in which its messages travel. */
#pragma once

#include "controller/features/gateway/process/upstream.h"

struct transport {
    /* Sets upstream->connection. `close` follows even if this fails, but not between handshakes. */
    int (*open)(struct upstream *upstream, struct error *err);

    /* Does not wait. `call` is NULL for a message that gets no reply. */
    void (*send)(struct upstream *upstream, struct slice message, struct upstream_call *call);

    /* Optional: the handshake is over. */
    void (*established)(struct upstream *upstream);
    void (*close)(struct upstream *upstream);
};

extern const struct transport transport_lines, transport_http;

/* A message has come: on the carrier of the call `carried`, or with 0 on a shared stream. */
void upstream_receive(struct upstream *upstream, struct buf *message, int64_t carried);

/* Fails its calls with these words and begins to close it. Does not wait. */
void upstream_end(struct upstream *upstream, int code, const char *why);

/* Passes on a client's response, if it is to a question that this server asked. */
int upstream_pass_answer(struct upstream *upstream, struct slice response, struct error *err);

/* The call, while it is open. */
struct upstream_call *upstream_find_call(struct upstream *upstream, int64_t id);
void upstream_fail_call(struct upstream_call *call, int code, const char *message);

/* Sends a message that gets no reply. `members` follow "jsonrpc", as JSON text. */
void upstream_tell(struct upstream *upstream, const char *members, ...) PRINTF(2);

/* Opens the transport, and agrees on a protocol version. */
int upstream_establish(struct upstream *upstream, struct error *err);

/* A capability's value, or SLICE_NONE. */
struct slice upstream_capability(const struct upstream *upstream, const char *name);

/*
 * Asks the controller for what fill_spec gives, and takes `request`. For an image, that starts
 * its `container`.
 */
int upstream_fill(struct upstream *upstream, cJSON *request, cJSON **filled,
                  struct stream **container, struct error *err);

/* A server that repeats a credential that it was given must not get it into a workstation. */
void upstream_mask(const struct upstream *upstream, struct buf *text);

/* Adds the headers in which a modern request over HTTP repeats its method, name and arguments. */
void mirror_request(struct buf *headers, const struct upstream_call *call);

/* Fails if a tool's x-mcp-header annotations break the rules, which makes the tool unusable. */
int mirror_check(struct slice schema, struct error *err);
