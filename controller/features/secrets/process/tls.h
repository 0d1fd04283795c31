/* TLS for fibers, on OpenSSL. Both sides speak only HTTP/1.1. */
#pragma once

#include "lib/io/stream.h"

/* Before any other: the authorities, in PEM, that a host's certificate must come from. */
int tls_start(struct slice authorities, struct error *err);

/*
 * Both take `fd`, whatever the outcome. Finishing the stream tells the peer that it has had
 * everything, and closing it unfinished says that it was cut short.
 *
 * The first is the client's end. It shows `identity`, a certificate and its key in PEM, and only to
 * a client that asks for `host`. The second checks that its peer is `host`.
 */
int tls_accept(int fd, const char *host, const char *identity, struct stream **stream,
               struct error *err);
int tls_connect(int fd, const char *host, struct stream **stream, struct error *err);
