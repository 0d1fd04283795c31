/* Whose socket is at the other end of a TCP connection. */
#pragma once

#include <sys/types.h>

/*
 * Returns 1 and sets *user; or 0 if the kernel says that this network namespace has no such socket.
 * Whatever leaves it in doubt is a negative errno, as when the peer has closed its end.
 */
int tcp_peer_user(int fd, uid_t *user);
