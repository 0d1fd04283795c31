/* What a TLS client asks for. */
#pragma once

#include "lib/dns/name.h"
#include "lib/io/stream.h"

struct client_hello {
    char name[DNS_NAME_SIZE]; /* empty if it has none */
    bool lacks_http1;         /* it lists the protocols that it speaks, and that is not one */
};

/* Whether a connection's first bytes, of which there is at least one, may be those of TLS. */
bool client_hello_begins(struct slice bytes);

/*
 * Appends the records that hold the ClientHello to `records`.
 * Fails with -EBADMSG for anything that a server could read as another name.
 */
int client_hello_read(struct stream *client, struct buf *records, struct client_hello *hello);
