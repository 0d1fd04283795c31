/* Listening and connecting sockets, for fibers. Every descriptor is close-on-exec. */
#pragma once

#include "lib/io/stream.h"

#include <sys/socket.h>

struct net_address {
    struct sockaddr_storage storage;
    socklen_t len;
};

int net_unix_address(const char *path, struct net_address *address, struct error *err);
struct net_address net_vsock_address(uint32_t cid, uint32_t port);

/* `host` is an IPv4 or IPv6 literal, or "localhost". No name is resolved. */
int net_ip_address(const char *host, uint16_t port, struct net_address *address, struct error *err);

/* The URL at which this machine reaches a listener on `host`, for the caller to free. */
char *net_http_url(const char *host, uint16_t port, const char *path);

/* These return a descriptor, or a negative errno for the caller to put in words. */
int net_listen(const struct net_address *address);
int net_connect(const struct net_address *address);

/* Replaces a stale socket file. Only its owner can connect to the new one. */
int net_listen_unix(const char *path, struct error *err);
int net_connect_unix(const char *path, struct error *err);

/* The port that an IP socket is bound to. */
uint16_t net_local_port(int fd);

/* Serves each connection in a fiber of its own, `limit` at a time, until cancelled. */
int net_serve(int listener, size_t limit, void (*serve)(struct stream *stream, void *context),
              void *context);
