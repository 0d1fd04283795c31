/*
 * Netlink requests, gathered in one buffer and sent at once. libnl's routing part would do half of
 * this, but it reads files before main, when berth-outer's root is still the image.
 */
#pragma once

#include "lib/base/buf.h"

#define BYTES_OF(value) SLICE(&(value), sizeof(value))
#define NETLINK_TEXT(text) SLICE(text, strlen(text) + 1)

/* Begins a message, whose attributes follow. */
void netlink_begin(unsigned type, unsigned flags, struct slice header);
void netlink_put(unsigned type, struct slice value);

/* An attribute that holds `header` and all that is put until netlink_unnest. */
size_t netlink_nest(unsigned type, struct slice header);
void netlink_unnest(size_t nest);

/* Sends what was gathered, and returns a socket that has the answers. */
int netlink_ask(int protocol);

/* The same for what has no answer. Returns the socket, or the kernel's first error. */
int netlink_send_and_keep(int protocol);
int netlink_send(int protocol);
