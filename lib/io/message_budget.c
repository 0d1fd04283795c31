#include "lib/io/message_budget.h"

#define MEDIUM_MESSAGE_MAX (2 * MIB)
#define MEDIUM_TOTAL (64 * MIB)
#define LARGE_TOTAL (128 * MIB)
#define OVERFLOW_TOTAL (64 * MIB)

struct message_budget message_requests = {{.name = "memory for requests", .limit = MEDIUM_TOTAL},
                                          {.name = "memory for requests", .limit = LARGE_TOTAL}};
struct message_budget message_replies = {{.name = "memory for replies", .limit = MEDIUM_TOTAL},
                                         {.name = "memory for replies", .limit = LARGE_TOTAL}};

/* For replies that cannot wait, so nobody ever queues for it. */
static struct budget overflow = {.name = "memory for replies", .limit = OVERFLOW_TOTAL};

int message_reserve(struct message_budget *budget, size_t max, struct budget_share *share)
{
    struct budget_share next;
    struct error ignored;

    int r = share->bytes
                ? budget_take(&budget->large, max, &next, &ignored)
                : budget_take(&budget->medium, MIN(max, MEDIUM_MESSAGE_MAX), &next, &ignored);
    if (r < 0)
        return r == -ETIMEDOUT ? -ENOBUFS : r;
    budget_release(share);
    *share = next;
    return 0;
}

bool message_is_in_the_way(const struct budget_share *share, size_t moved)
{
    if (!share->bytes || moved >= MESSAGE_PERIOD_BYTES)
        return false;
    return share->budget == &overflow ? overflow.used > overflow.limit / 4
                                      : share->budget->line.held;
}

static int read_for_a_period(struct stream *stream, struct buf *line)
{
    SCOPED_TIMEOUT(MESSAGE_PERIOD_SECONDS * 1000);

    return stream_continue_line(stream, line);
}

static int read_at_pace(struct stream *stream, struct buf *line, const struct budget_share *share)
{
    for (;;) {
        size_t before = line->len;

        int r = read_for_a_period(stream, line);
        if (r != -ETIMEDOUT || fiber_status() < 0 ||
            message_is_in_the_way(share, line->len - before))
            return r;
    }
}

int message_read_line(struct stream *stream, struct buf *line, struct message_budget *budget,
                      struct budget_share *share)
{
    size_t max = line->max;

    line->max = MIN(max, MESSAGE_SMALL_MAX);
    int r = stream_read_line(stream, line);
    while (r == -EMSGSIZE && line->max < max && (r = message_reserve(budget, max, share)) == 0) {
        line->max = share->bytes;
        r = read_at_pace(stream, line, share);
    }
    line->max = max;
    budget_shrink(share, line->len);
    return r;
}

bool message_hold_reply(size_t bytes, struct budget_share *share)
{
    struct budget *usual =
        bytes <= MEDIUM_MESSAGE_MAX ? &message_replies.medium : &message_replies.large;

    return budget_try_grow(usual, bytes, share) || budget_try_grow(&overflow, bytes, share);
}

bool message_hold_growing_reply(size_t bytes, struct budget_share *share)
{
    return budget_try_grow(&overflow, bytes, share);
}
