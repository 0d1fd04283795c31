#include "controller/features/gateway/process/events.h"

#include "controller/features/gateway/wire.h"
#include "lib/base/utf8.h"
#include "lib/io/budget.h"

#define RETRY_MS_MAX (60 * 1000)
#define LARGE_MESSAGES_MAX 8
#define STALL_TIMEOUT_MS (30 * 1000)

static struct budget budget = {"memory for large replies of MCP servers",
                               .limit = LARGE_MESSAGES_MAX * SERVER_MESSAGE_MAX};

/*
 * As stream_peek, for a message of which `held` bytes are in memory. Once that is large it waits
 * for `share`, which the caller keeps until the message is read, and a server that stalls times
 * out.
 */
static int peek(struct stream *stream, size_t held, struct budget_share *share, struct slice *bytes)
{
    bool must_wait = held > SERVER_MESSAGE_SMALL && !share->budget;

    int r = must_wait ? budget_take(&budget, SERVER_MESSAGE_MAX, share, IGNORE_ERROR) : 0;
    SCOPED_TIMEOUT(share->budget ? STALL_TIMEOUT_MS : -1);
    return r ?: stream_peek(stream, bytes);
}

int events_read_body(struct stream *stream, struct buf *body, struct error *err)
{
    AUTO_SHARE struct budget_share share = {0};
    struct slice bytes;
    int r;

    while ((r = peek(stream, body->len, &share, &bytes)) == 0 && bytes.len &&
           buf_append(body, bytes) == 0)
        buf_consume(&stream->unread, bytes.len);
    return r < 0 ? error_sys(err, r, "the answer was cut short")
                 : buf_check(body, "the answer", err);
}

/* As stream_read_line, but a line ends with LF, CR or both, and one that never ends is dropped. */
static int read_line(struct events *events, struct stream *stream, size_t held,
                     struct budget_share *share, struct buf *line)
{
    struct slice bytes;
    int r;

    buf_clear(line);
    while ((r = peek(stream, held + line->len, share, &bytes)) == 0 && bytes.len) {
        size_t len = 0;

        if (TAKE_VALUE(events->after_return, false) && bytes.data[0] == '\n') {
            buf_consume(&stream->unread, 1);
            continue;
        }
        while (len < bytes.len && bytes.data[len] != '\n' && bytes.data[len] != '\r')
            len++;
        if (buf_append(line, slice_head(bytes, len)) < 0)
            return -EMSGSIZE;

        bool ended = len < bytes.len;
        events->after_return = ended && bytes.data[len] == '\r';
        buf_consume(&stream->unread, len + ended);
        if (ended)
            return 1;
    }
    return r;
}

int events_read(struct events *events, struct stream *stream, struct buf *data)
{
    AUTO_SHARE struct budget_share share = {0};
    AUTO_BUF struct buf line = BUF_LIMITED(data->max);
    bool is_message = true;
    int r;

    buf_free(data);
    while ((r = fiber_share() ?: read_line(events, stream, data->len, &share, &line)) > 0) {
        struct slice value = buf_slice(&line), field;

        slice_eat(&value, UTF8_BOM);
        if (!slice_split(&value, ':', &field)) {
            if (is_message && slice_trim(buf_slice(data)).len)
                return 1;
            buf_free(data);
            buf_free(&line);
            budget_release(&share);
            is_message = true;
            continue;
        }
        slice_eat(&value, " ");
        if (slice_is(field, "data") && (buf_append(data, value) < 0 || buf_putc(data, '\n') < 0))
            return -EMSGSIZE;
        if (slice_is(field, "event"))
            is_message = !value.len || slice_is(value, "message");
        if (slice_is(field, "id"))
            slice_copy(value, events->last_id, sizeof(events->last_id));
        if (slice_is(field, "retry"))
            slice_to_int(value, 0, RETRY_MS_MAX, &events->retry_ms);
    }
    return r;
}
