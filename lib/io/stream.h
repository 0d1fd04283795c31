/*
 * A two-way byte stream for fibers: a socket, a pair of pipes, or one stream of a channel.
 *
 * One fiber may read while another writes. Each direction ends on its own. Whoever owns the stream
 * closes it, once no fiber is using it. Failures are negative errnos, including those of a wait.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/io/fiber.h"

struct stream;

/* read and write wait until they can move at least one byte. One that is only read needs
 * neither write nor finish. */
struct stream_ops {
    ssize_t (*read)(struct stream *stream, void *data, size_t size);
    ssize_t (*write)(struct stream *stream, struct slice bytes);
    void (*finish)(struct stream *stream);
    void (*close)(struct stream *stream);

    /* Optional: writes as much of the two as goes at once. A failure is left for a write. */
    size_t (*offer)(struct stream *stream, struct slice first, struct slice second);
};

/* An implementation embeds this. */
struct stream {
    const struct stream_ops *ops;
    struct buf unread; /* taken from the source but not yet returned */
    bool ended;        /* a read has met the end */
    bool was_short;    /* the last one, into `unread` */
};

/* These take the descriptors and make them non-blocking. One half of a pair may be -1. */
struct stream *stream_from_socket(int fd);
struct stream *stream_from_fds(int in, int out);

/* Makes a pair of sockets, and returns the other end, for a child; or a negative errno. */
int stream_pair(struct stream **ours);

/* Gives a socket's stream's descriptor back, after which the stream can only be closed. */
int stream_take_socket(struct stream *stream);

/* For a TCP socket's stream: closing it will reset it, so that its peer knows it was cut short. */
void stream_socket_abort(struct stream *stream);

/* Standard input and output, which get their flags back when the stream is closed. */
struct stream *stream_from_stdio(void);

/* Returns the number of bytes read, or 0 at the end. */
ssize_t stream_read(struct stream *stream, void *data, size_t size);

/* Returns 1, 0 if the stream ended before the first byte, or -EPIPE if it ended part-way. */
int stream_read_exact(struct stream *stream, void *data, size_t size);

/* Appends the rest of the stream to `out`; -ENOBUFS if it does not fit. */
int stream_read_all(struct stream *stream, struct buf *out);

/* Reads to the end, and keeps none of it. */
int stream_discard(struct stream *stream);

/* The next bytes, left unread: at least one, or none at the end. */
int stream_peek(struct stream *stream, struct slice *bytes);

/*
 * Replaces *line with the next line, less its newline, and returns 1; or 0 at the end. A line past
 * the buffer's limit gives -EMSGSIZE, with its start in *line and the rest of it still unread.
 */
int stream_read_line(struct stream *stream, struct buf *line);

/* The same, adding to what a read that failed has left in *line. */
int stream_continue_line(struct stream *stream, struct buf *line);

int stream_write(struct stream *stream, struct slice bytes);
int stream_write_line(struct stream *stream, struct slice line); /* adds the newline */

/* Says that nothing more will be written. */
void stream_finish(struct stream *stream);

/* On a channel, closing without having finished tells the peer that the stream was cut short. */
void stream_close(struct stream *stream);
DEFINE_AUTO(struct stream *, stream_close)
#define AUTO_STREAM AUTO(stream_close)

/* Copies until `from` ends, then finishes `to`. */
int stream_copy(struct stream *from, struct stream *to);

/* Copies both ways until both have ended or either fails. */
int stream_splice(struct stream *a, struct stream *b);

/* Copies both ways until `server` ends, whether or not `client` has more to say. */
int stream_relay(struct stream *client, struct stream *server);
