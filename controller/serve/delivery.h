/* A large reply on its way to an HTTP client, which is dropped if it stops reading. */
#pragma once

#include "lib/mcp/mcp.h"

struct bufferevent;
struct evbuffer;

/*
 * Appends the exchange's reply to `out`, which is bound for `socket`. If the exchange has a share,
 * this takes both, until the last byte has left or the connection has closed.
 */
void delivery_add(struct evbuffer *out, struct bufferevent *socket, struct mcp_exchange *exchange);

/* evhttp closes the connection, from the loop. */
void delivery_drop_client(struct bufferevent *socket);
