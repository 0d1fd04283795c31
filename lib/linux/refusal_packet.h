/* Where a refused packet was going, from what the fence's sockets deliver (lib/protocol/fence.h).
 */
#pragma once

#include "lib/linux/ip_range.h"

struct refusal {
    struct ip_range address;
    uint16_t port; /* 0 for a protocol that has none */
    bool is_tcp;
};

/* From the fence's answer, a TCP reset or an ICMP error. False for anything else. */
bool refusal_from_answer(struct slice packet, struct refusal *refusal);

/* From an NFLOG message that holds the refused packet itself. */
bool refusal_from_log(struct slice message, struct refusal *refusal);
