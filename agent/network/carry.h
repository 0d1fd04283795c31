/* The lines that the agent reads from the name filter, or from whatever poses as it. */
#pragma once

#include "lib/io/stream.h"

/* Reads "NAME:PORT" into `line`, from which *host borrows. Returns 0 or -EPROTO. */
int carry_read_place(struct stream *client, struct buf *line, struct slice *host, int64_t *port);

/* After a success, what comes next is the host's. */
int carry_ask_for_tunnel(struct stream *filter, const char *host, int64_t port, struct error *err);
