/* Whether anything in the workstation listens on a TCP port. No connection is made to find out. */
#pragma once

#include "lib/base/buf.h"
#include "lib/io/net.h"

/* The kernel announces no new listener, so those who wait for one ask this often. */
#define LISTENING_RECHECK_MS 25

/* Sockets that listen on one port, IPv4 first. Zeroed is empty. */
struct listeners {
    struct listener {
        uint64_t inode;
        struct net_address address;
    } * items;
    size_t count;
};

void listeners_free(struct listeners *listeners);
void listeners_add(struct listeners *listeners, const struct listener *listener);
bool listeners_have(const struct listeners *listeners, uint64_t inode);
#define AUTO_LISTENERS CLEANUP(listeners_free)

struct listeners listening_list(uint16_t port);

/* Whether one does in the network of the process `pid`, such as a container's. */
bool listening_beside(pid_t pid, uint16_t port);

/* Whether one does here, and at which address. Linux lets one connect even to a wildcard. */
bool listening_address(uint16_t port, struct net_address *address);
