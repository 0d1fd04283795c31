/* Passes DNS queries on, unread. It runs with no privilege and no files: see init/outer/dns.h. */
#pragma once

#include <netinet/in.h>

/* Takes a bound UDP socket and a listening TCP one, neither of which may block. */
void dns_relay_run(int datagrams, int streams, const struct sockaddr_in *to)
    __attribute__((noreturn));
