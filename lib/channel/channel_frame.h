/* What a channel sends: the header of a yamux frame. */
#pragma once

#include <stdint.h>

#define YAMUX_VERSION 0

enum frame_type {
    FRAME_DATA,
    FRAME_WINDOW_UPDATE,
    FRAME_PING,
    FRAME_GO_AWAY,
};

enum {
    FLAG_SYN = 1,
    FLAG_ACK = 2,
    FLAG_FIN = 4,
    FLAG_RST = 8,
};

/* In network byte order on the wire, and in the host's everywhere else. */
struct frame {
    uint8_t version;
    uint8_t type;
    uint16_t flags;
    uint32_t id;
    uint32_t length;
};
_Static_assert(sizeof(struct frame) == 12, "a frame header has no padding");
