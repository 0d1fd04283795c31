/*
 * Many streams over one connection, framed as the yamux specification describes. Either side opens
 * streams, and each has its own window, so a bulk transfer never holds up a call.
 *
 * The peer is not trusted: it can make this side hold no more than a window per stream, on a
 * bounded number of streams, and any breach of the protocol ends the channel. When all channels
 * together hold too much that nobody is reading, the streams that have stalled longest are reset.
 */
#pragma once

#include "lib/io/stream.h"

struct channel;

enum channel_role {
    CHANNEL_DIALER,
    CHANNEL_LISTENER,
};

/* Serves a stream that the peer opened, in a fiber of its own. The stream is closed afterwards. */
typedef void channel_accept_fn(struct stream *stream, void *context);

/* Borrows the transport. With no `accept`, the peer's streams are refused. */
struct channel *channel_new(struct stream *transport, enum channel_role role,
                            channel_accept_fn *accept, void *context);

/* Carries frames until the transport ends or fails, or the fiber is cancelled. Call it once. */
int channel_run(struct channel *channel, struct error *err);

/* Streams may outlive this: they fail with -ECONNRESET until their owners close them. */
void channel_free(struct channel *channel);
DEFINE_AUTO(struct channel *, channel_free)

/* Does not wait: a refusal shows as -ECONNRESET on the stream. */
int channel_open(struct channel *channel, struct stream **stream, struct error *err);

/* Whether a connection that starts with this byte is a channel, as opposed to plain JSON-RPC. */
bool channel_is_first_byte(char byte);
