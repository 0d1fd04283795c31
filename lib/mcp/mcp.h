/*
 * The server side of MCP, apart from any transport: one message in, at most one reply out.
 *
 * The legacy protocol versions (2024-11-05 to 2025-11-25) begin with `initialize`; in the
 * modern one (2026-07-28) each request names its version. The version is judged per request, and no
 * state is kept between requests, so a client may mix them or skip the handshake.
 */
#pragma once

#include "lib/io/budget.h"
#include "lib/io/stream.h"
#include "lib/json/json.h"

#define MCP_MESSAGE_MAX (48 * MIB)
#define MCP_BATCH_MAX 64
#define MCP_NAME_MAX 256
#define MCP_MODERN_VERSION "2026-07-28"
#define MCP_LEGACY_VERSION "2025-11-25"
#define MCP_META(name) "io.modelcontextprotocol/" name

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_METHOD_NOT_FOUND = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_HEADER_MISMATCH = -32020,
    MCP_MISSING_CAPABILITY = -32021,
    MCP_UNSUPPORTED_VERSION = -32022,
};

/* The slices are the request's own JSON text, and last as long as it does. */
struct mcp_request {
    struct mcp_exchange *exchange;
    struct slice id, params, meta;
    char method[MCP_NAME_MAX];
    bool modern;

    struct buf result;     /* the handler's JSON object, on one line; empty means {} */
    int code;              /* the JSON-RPC code of a failure, if not MCP_INTERNAL_ERROR */
    struct buf error_data; /* JSON text for the failure's `data` */
    bool endless;          /* only waits for events, so it ends when the client stops sending */

    void *attachment; /* for the server's own use */

    LIST_ENTRY(mcp_request) link;
    struct fiber *fiber;
    int64_t progress;
};
LIST_HEAD(mcp_requests, mcp_request);

enum mcp_method_flags {
    MCP_LEGACY_ONLY = 1,
    MCP_MODERN_ONLY = 2,
    MCP_CACHEABLE = 4,    /* its modern result must say how long it may be cached */
    MCP_TAKES_STREAM = 8, /* see mcp_accept */
};

struct mcp_method {
    const char *name;
    int (*handle)(struct mcp_request *request, struct error *err);
    unsigned flags;
};

extern const struct mcp_method mcp_built_in_methods[];

struct mcp_server {
    const char *name;
    const char *instructions;
    const char *capabilities;         /* JSON text */
    const struct mcp_method *methods; /* ends with a zeroed entry; may override the built-in ones */
    size_t message_max;               /* for the line transport, if less than MCP_MESSAGE_MAX */
    bool streams_only; /* hang up unless the first request takes the connection over */
    bool budgeted;     /* its clients are held to lib/io/message_budget.h */
};

/* One message and its reply. The transport fills in the first part. */
struct mcp_exchange {
    const struct mcp_server *server;
    void *context;   /* for handlers: who is calling */
    void *transport; /* for the callbacks, which get a copy of this for each item of a batch */
    struct mcp_requests *in_flight; /* what a cancellation in this message may refer to */
    const char *client;             /* if clients share in_flight: what may tell them apart */
    bool modern; /* the transport has already seen a sign of the modern version */
    int (*admit)(struct mcp_request *request, struct error *err); /* optional */
    void (*notify)(struct mcp_exchange *exchange, struct slice message);
    /* Set only if a method may take the connection over: sends `reply` and hands it out. */
    int (*take_stream)(struct mcp_exchange *exchange, struct slice reply, struct stream **stream);

    struct buf reply; /* stays empty when none is due; the transport frees it */
    int code;         /* the JSON-RPC error in the reply, or 0 */
    /* A handler may leave here what pays for its result. It is released once the reply has left. */
    struct budget_share share;
    bool cancelled;
    bool accepted;
};

void mcp_exchange_run(struct mcp_exchange *exchange, struct slice message);

/*
 * For a transport, before a reply that is ready waits behind `backlog` unsent bytes: gives it a
 * share if it needs one. With no room for it, it becomes an error.
 */
void mcp_exchange_hold(struct mcp_exchange *exchange, size_t backlog);

/* Whether a client with so much unsent is to lose notifications. */
bool mcp_is_behind(const struct mcp_server *server, size_t backlog);

/* Whether the message asks for a method that would take the connection over. */
bool mcp_wants_stream(const struct mcp_server *server, struct slice message);

bool mcp_is_legacy_version(struct slice version);
cJSON *mcp_supported_versions(void); /* an array for the caller to free, newest first */

/* Whether unchecked JSON text is fit to be echoed as a request id or a progress token. */
bool mcp_is_id(struct slice id);

/* For a transport that refuses a message itself. `id` is JSON text, or SLICE_NONE for null. */
void mcp_format_error(struct buf *out, struct slice id, int code, const char *message);

/* Fails a request with a particular JSON-RPC code. */
#define mcp_fail(request, rpc_code, err, ...)                                                      \
    ((request)->code = (rpc_code), error_set(err, EINVAL, __VA_ARGS__))

/* Sends a notification on the request's behalf. `params` is JSON text. */
void mcp_notify(struct mcp_request *request, const char *method, struct slice params);

/* Does nothing unless the client asked for progress. */
bool mcp_wants_progress(const struct mcp_request *request);
void mcp_progress(struct mcp_request *request, const char *format, ...) PRINTF(2);

/* The same, in the shape of a struct rpc_progress's callback. */
void mcp_relay_progress(const char *message, void *request);

/*
 * For a MCP_TAKES_STREAM method, which must be the first request of its connection: sends
 * request->result now, after which the connection carries whatever bytes the method defines, until
 * the handler returns. A handler that returns without accepting is answered as usual.
 */
int mcp_accept(struct mcp_request *request, struct stream **stream, struct error *err);

/* Serves newline-delimited messages until the input has ended and every request is answered. */
void mcp_serve_lines(struct stream *stream, const struct mcp_server *server, void *context);
