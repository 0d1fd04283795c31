/* The agent as a server: its methods, and what it makes of a new connection. */
#pragma once

#include "lib/io/stream.h"

/* Serves newline-delimited JSON-RPC. */
void server_serve_lines(struct stream *stream);

/*
 * Serves a channel or plain JSON-RPC, whichever the first byte says. If `token` is not NULL, the
 * peer must first send it on a line of its own. Fits net_serve.
 */
void server_serve_connection(struct stream *stream, void *token);

/* Opens a stream to the controller that most recently said hello. */
int server_open_to_controller(struct stream **stream, struct error *err);
