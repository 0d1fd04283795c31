/* Moves bytes from one TCP socket to another within the kernel. */
#pragma once

#include "lib/io/stream.h"

#define PUMP_TO_THE_END (-1)

struct socket_end {
    struct stream *stream; /* NULL until it is connected */
    int fd;                /* the stream's */
};

static inline struct socket_end socket_end_of(int fd)
{
    return (struct socket_end){stream_from_socket(fd), fd};
}

/*
 * Begins with what the stream holds unread. Fails with -EPIPE if `from` ends short of `bytes`. With
 * PUMP_TO_THE_END, it finishes `to` afterwards.
 */
int pump(const struct socket_end *from, const struct socket_end *to, int64_t bytes);
