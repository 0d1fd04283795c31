/* The question of a DNS query from inside, and the packets that the filter makes of it. */
#pragma once

#include "lib/dns/name.h"
#include "lib/dns/relay.h"

struct question {
    char name[DNS_NAME_SIZE]; /* empty if it is no host's name, or not of the internet's class */
    uint16_t type;
    size_t end; /* where it ends in the packet */
};

bool question_parse(const struct dns_packet *query, struct question *question);

/* Makes the query its own answer, with this response code. `address` may be NULL. */
void question_answer(struct dns_packet *query, const struct question *question, uint8_t code,
                     const struct in_addr *address);

/* Leaves nothing in the query but its id, its name in lower case, and its type. */
void question_strip(struct dns_packet *query, const struct question *question);
