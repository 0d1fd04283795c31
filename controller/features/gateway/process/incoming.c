#include "controller/features/gateway/process/incoming.h"

#include "controller/features/gateway/wire.h"

#define LARGE_MESSAGES_MAX 8
#define STALL_TIMEOUT_MS (30 * 1000)

static struct budget budget = {"memory for large replies of MCP servers",
                               .limit = LARGE_MESSAGES_MAX * SERVER_MESSAGE_MAX};

int incoming_peek(struct stream *stream, size_t held, struct budget_share *share,
                  struct slice *bytes)
{
    bool large = held > SERVER_MESSAGE_SMALL;
    struct error ignored;

    int r = large && !share->budget ? budget_take(&budget, SERVER_MESSAGE_MAX, share, &ignored) : 0;
    SCOPED_TIMEOUT(share->budget ? STALL_TIMEOUT_MS : -1);
    return r ?: stream_peek(stream, bytes);
}

int incoming_read_all(struct stream *stream, struct buf *body, struct error *err)
{
    AUTO_SHARE struct budget_share share = {0};
    struct slice bytes;
    int r;

    while ((r = incoming_peek(stream, body->len, &share, &bytes)) == 0 && bytes.len &&
           buf_append(body, bytes) == 0)
        buf_consume(&stream->unread, bytes.len);
    return r < 0 ? error_sys(err, r, "the answer was cut short")
                 : buf_check(body, "the answer", err);
}
