/*
 * The memory of large messages, which all of a program's connections share.
 *
 * A small message costs nothing, and never waits. A longer one is read no further until it has a
 * share for the most that it could come to: first a medium one, and then a large one, so that a
 * picture does not queue behind downloads. A peer whose message holds a share must keep it moving
 * whenever others are waiting.
 */
#pragma once

#include "lib/io/budget.h"
#include "lib/io/stream.h"

#define MESSAGE_SMALL_MAX (64 * KIB)

/* The pace to keep: this much in each period. */
#define MESSAGE_PERIOD_SECONDS 5
#define MESSAGE_PERIOD_BYTES (256 * KIB)

struct message_budget {
    struct budget medium, large;
};

/* Apart, since a request holds its share while it waits for that of its reply. */
extern struct message_budget message_requests, message_replies;

/*
 * For a message that has outgrown `share`, which may be empty: waits for the next size, of at most
 * `max`. Fails with -ENOBUFS if the time runs out.
 */
int message_reserve(struct message_budget *budget, size_t max, struct budget_share *share);

/* As stream_read_line, and fills the empty `share`. A peer that is too slow gives -ETIMEDOUT. */
int message_read_line(struct stream *stream, struct buf *line, struct message_budget *budget,
                      struct budget_share *share);

/* For a reply that is in memory already, so that waiting would save nothing. `share` is empty. */
bool message_hold_reply(size_t bytes, struct budget_share *share);

/* The same for one that is still growing, and may itself wait for other replies. */
bool message_hold_growing_reply(size_t bytes, struct budget_share *share);

/* Whether to drop a peer that has moved only so much of its message in a period. */
bool message_is_in_the_way(const struct budget_share *share, size_t moved);
