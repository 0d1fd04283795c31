/*
 * The client side of newline-delimited JSON-RPC, one request at a time on a stream. What comes
 * back is checked strictly, since the peer may be hostile.
 */
#pragma once

#include "lib/io/stream.h"
#include "lib/json/json.h"

/* Told of each progress message that arrives before the reply. */
struct rpc_progress {
    void (*report)(const char *message, void *context);
    void *context;
};

/*
 * Sends a request and appends its result, a JSON object, to `result`. Fails with -EOPNOTSUPP if
 * the peer has no such method, -EREMOTE with its message for any other refusal, and -EPROTO if it
 * talks nonsense. After any other failure the request may or may not have run.
 *
 * `params` is JSON text or SLICE_NONE; `progress` may be NULL. After a method that takes the
 * connection over, the stream carries that method's bytes.
 *
 * A large reply waits its turn (lib/io/message_budget.h). Its share is given back on return, so a
 * caller that passes the reply on without waiting will find that room still free.
 */
int rpc_call_text(struct stream *stream, const char *method, struct slice params,
                  const struct rpc_progress *progress, struct buf *result, struct error *err);

/* The same with trees. `params` and `result` may be NULL. */
int rpc_call(struct stream *stream, const char *method, const cJSON *params, cJSON **result,
             struct error *err);

/* Calls a tool whose result is JSON. A result marked isError fails with -EREMOTE and its words. */
int rpc_call_tool(struct stream *stream, const char *tool, const cJSON *arguments,
                  const struct rpc_progress *progress, cJSON **result, struct error *err);

/* The parameters of a tools/call. `arguments` is JSON text or SLICE_NONE; `meta` may be NULL. */
int rpc_format_tool_params(struct buf *out, const char *tool, struct slice arguments,
                           const cJSON *meta);

/* Appends the text of a tool's result, a line for each block, and returns whether it is an error.
 */
bool rpc_tool_result_text(struct slice result, struct buf *out);
