#include "controller/backend/docker/engine_frames.h"

#include "controller/base/mask.h"
#include "lib/base/log.h"

#include <arpa/inet.h>

#define LOGGED_ERRORS_MAX 1024

struct frame_header {
    uint8_t source; /* a descriptor's number, or 3 for a complaint of the engine's own */
    uint8_t padding[3];
    uint32_t length;
};

struct unframed {
    struct stream stream;
    struct stream *framed;
    enum engine_errors errors;
    size_t left; /* of the current frame */
    bool wanted;
    size_t logged;
};

static struct unframed *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct unframed, stream);
}

/* Returns 1, or 0 at the end. */
static int begin_frame(struct unframed *self)
{
    struct frame_header header;

    int r = stream_read_exact(self->framed, &header, sizeof(header));
    if (r <= 0)
        return r;
    if (header.source > STDERR_FILENO + 1)
        return -EPROTO;
    self->left = ntohl(header.length);
    self->wanted = header.source == STDOUT_FILENO || self->errors == ENGINE_ERRORS_MERGED;
    return 1;
}

static ssize_t unframed_read(struct stream *stream, void *data, size_t size)
{
    struct unframed *self = from_stream(stream);

    for (;;) {
        while (self->left == 0) {
            int r = begin_frame(self);
            if (r <= 0)
                return r;
        }
        ssize_t n = stream_read(self->framed, data, MIN(size, self->left));
        if (n <= 0)
            return n < 0 ? n : -EPIPE;
        self->left -= (size_t)n;
        if (self->wanted)
            return n;
        if (self->logged < LOGGED_ERRORS_MAX) {
            AUTO_JSON cJSON *masked =
                mask_text(slice_trim(SLICE(data, (size_t)n)), SLICE_SHOWN_MAX);

            log_line("from a container: %s", masked->valuestring);
        }
        self->logged += (size_t)n;
    }
}

static ssize_t unframed_write(struct stream *stream, struct slice bytes)
{
    struct stream *framed = from_stream(stream)->framed;

    return framed->ops->write(framed, bytes);
}

static void unframed_finish(struct stream *stream)
{
    stream_finish(from_stream(stream)->framed);
}

static void unframed_close(struct stream *stream)
{
    stream_close(from_stream(stream)->framed);
    free(from_stream(stream));
}

struct stream *engine_unframe(struct stream *framed, enum engine_errors errors)
{
    static const struct stream_ops ops = {unframed_read, unframed_write, unframed_finish,
                                          .close = unframed_close};
    struct unframed *self = NEW(struct unframed);

    *self = (struct unframed){.stream.ops = &ops, .framed = framed, .errors = errors};
    return &self->stream;
}
