#include "controller/features/gateway/process/events.h"

#include "controller/features/gateway/process/incoming.h"
#include "lib/base/utf8.h"

#define RETRY_MS_MAX (60 * 1000)

/* As stream_read_line, but a line ends with LF, CR or both, and one that never ends is dropped. */
static int read_line(struct events *events, struct stream *stream, size_t held,
                     struct budget_share *share, struct buf *line)
{
    struct slice bytes;
    int r;

    buf_clear(line);
    while ((r = incoming_peek(stream, held + line->len, share, &bytes)) == 0 && bytes.len) {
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
