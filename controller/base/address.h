/* Tells the addresses of the public Internet from those that lead into the owner's own networks. */
#pragma once

#include "lib/base/error.h"

#include <sys/socket.h>

/* NULL for a public address; else "loopback", "private", "link-local", "metadata" or "reserved". */
const char *address_kind(const struct sockaddr *address, socklen_t len);

/* The same for an IPv4 or IPv6 literal. Any other text counts as reserved. */
const char *address_kind_of_text(const char *literal);

/* Fails with -EPERM if any address of `host` is not public, or -ENOENT if it has none. */
int address_check_host(const char *host, struct error *err);

int address_refuse(const char *host, const char *kind, struct error *err);
