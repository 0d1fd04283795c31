#include "agent/exec/excerpt.h"

#include "lib/base/utf8.h"

#define FIRST_WINDOW_MIN (64 * KIB)
#define WINDOW_GROWTH 8

void excerpt_free(struct excerpt *excerpt)
{
    buf_free(&excerpt->head);
    buf_free(&excerpt->tail);
}

/* Appends the cleaned range, less the characters that a cut at either end has broken. */
static void clean_range(struct buf *out, const struct job_log *log, uint64_t from, uint64_t end,
                        enum output_source source, bool cut_start, bool cut_end)
{
    AUTO_BUF struct buf raw = {0};

    buf_reserve(&raw, end - from);
    job_log_read(log, &from, end - from, &raw);

    struct slice bytes = cut_start ? utf8_trim_start(buf_slice(&raw)) : buf_slice(&raw);
    output_clean(out, cut_end ? utf8_trim_end(bytes) : bytes, source);
}

void excerpt_take(struct excerpt *excerpt, const struct job_log *log, uint64_t from, uint64_t end,
                  size_t max, enum output_source source)
{
    uint64_t gap_end = JOB_LOG_BLOCK + log->dropped;
    bool has_gap = log->dropped && from < gap_end;
    uint64_t head_limit = has_gap ? MAX(from, JOB_LOG_BLOCK) : end;
    uint64_t tail_limit = has_gap ? gap_end : from;

    /* Cleaning may leave little of a window, which then has to grow. */
    for (uint64_t window = MAX(2 * max, FIRST_WINDOW_MIN); from < end; window *= WINDOW_GROWTH) {
        uint64_t head_end = MIN(from + window, head_limit);
        uint64_t tail_start = MAX(end - MIN(window, end), tail_limit);

        excerpt_free(excerpt);
        if (head_end >= tail_start) {
            excerpt->skipped = 0;
            clean_range(&excerpt->head, log, from, end, source, false, false);
            return;
        }
        excerpt->skipped = tail_start - head_end;
        clean_range(&excerpt->head, log, from, head_end, source, false, true);
        clean_range(&excerpt->tail, log, tail_start, end, source, true, false);
        if ((excerpt->head.len > max || head_end == head_limit) &&
            (excerpt->tail.len > max || tail_start == tail_limit))
            return;
    }
}

size_t excerpt_size(const struct excerpt *excerpt)
{
    return excerpt->skipped ? SIZE_MAX : excerpt->head.len;
}

ssize_t excerpt_format(const struct excerpt *excerpt, size_t max, bool with_head, struct buf *out)
{
    struct slice start = buf_slice(&excerpt->head);
    struct slice end = excerpt->skipped ? buf_slice(&excerpt->tail) : start;

    if (excerpt_size(excerpt) <= max) {
        buf_append(out, start);
        return -1;
    }

    size_t room = max > OUTPUT_MARK_MAX ? max - OUTPUT_MARK_MAX : max;
    struct slice head = output_head(start, with_head ? room / 3 : 0);
    struct slice tail = output_tail(end, room - head.len);
    buf_append(out, head);
    if (max > OUTPUT_MARK_MAX)
        output_mark_gap(out, excerpt->head.len + excerpt->skipped + excerpt->tail.len - head.len -
                                 tail.len);
    buf_append(out, tail);
    return (ssize_t)head.len;
}
