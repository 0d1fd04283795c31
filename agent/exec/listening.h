/* Whether anything in the workstation listens on a TCP port. No connection is made to find out. */
#pragma once

#include "lib/base/buf.h"
#include "lib/io/net.h"

#include <stdio.h>

/* The kernel announces no new listener, so those who wait for one ask this often. */
#define LISTENING_RECHECK_MS 25

/*
 * The sockets that listen on a port, IPv4 first, in the network of the process `pid`: a string for
 * each, as /proc/PID/fd names it. Unless it is NULL, `first` gets the address of the first.
 */
struct buf listening_list(pid_t pid, uint16_t port, struct net_address *first);

/* Adds to such a list from one of the kernel's tables. */
void listening_read_table(FILE *table, uint16_t port, struct buf *found, struct net_address *first);

/* Whether one does here, and at which address. Linux lets one connect even to a wildcard. */
bool listening_address(uint16_t port, struct net_address *address);
