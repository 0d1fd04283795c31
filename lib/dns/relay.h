/*
 * Passes DNS queries on to this machine's first name server. The agent lends its resolver to nested
 * containers that way, and the name filter judges each query first. A process has one relay.
 */
#pragma once

#include "lib/io/stream.h"

#include <netinet/in.h>

#define DNS_PACKET_MAX 4096

struct dns_packet {
    size_t len;
    uint8_t bytes[DNS_PACKET_MAX];
};

enum dns_action {
    DNS_FORWARD,
    DNS_REPLY, /* the packet has become the answer */
    DNS_DROP,
};

typedef enum dns_action dns_judge(struct dns_packet *query);

/* Serves the next query of a TCP connection. False once that is to be closed. */
bool dns_relay_answer(struct stream *client, dns_judge *given);

/* Whether that server is on loopback, which in a nested container is the container itself. */
bool dns_relay_is_needed(void);

/*
 * Serves UDP and TCP on `address`, which need not exist yet, until the group is cancelled. With no
 * judge, it reads nothing of what it passes.
 */
int dns_relay_start(struct fiber_group *group, struct in_addr address, uint16_t port,
                    dns_judge *given, struct error *err);
