/* The name that a TLS client asks for. */
#pragma once

#include "lib/dns/name.h"
#include "lib/io/stream.h"

/* Whether a connection's first bytes, of which there is at least one, may be those of TLS. */
bool client_hello_begins(struct slice bytes);

/*
 * Appends the records that hold the ClientHello to `records`. The name is empty if it has none.
 * Fails with -EBADMSG for anything that a server could read as another name.
 */
int client_hello_read(struct stream *client, struct buf *records, char name[DNS_NAME_SIZE]);
