/* Reads what HTTP servers send: events, or one body. Large messages all share one budget. */
#pragma once

#include "lib/io/stream.h"

#define EVENTS_ID_MAX 512

/* What outlasts one event, and one connection. */
struct events {
    char last_id[EVENTS_ID_MAX];
    int64_t retry_ms;
    bool after_return; /* a newline that comes next ends no further line */
};

/* Replaces *data with the next message's, and returns 1; or 0 at the end. Skips other events. */
int events_read(struct events *events, struct stream *stream, struct buf *data);

int events_read_body(struct stream *stream, struct buf *body, struct error *err);
