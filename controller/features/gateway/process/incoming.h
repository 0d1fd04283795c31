/* Reading what HTTP servers send. Large messages, from all of them together, share one budget. */
#pragma once

#include "lib/io/budget.h"
#include "lib/io/stream.h"

/*
 * As stream_peek, for a message of which `held` bytes are in memory. Once that is large it waits
 * for `share`, which the caller keeps until the message is read, and a server that stalls times
 * out.
 */
int incoming_peek(struct stream *stream, size_t held, struct budget_share *share,
                  struct slice *bytes);

/* Reads a whole body in that way. */
int incoming_read_all(struct stream *stream, struct buf *body, struct error *err);
