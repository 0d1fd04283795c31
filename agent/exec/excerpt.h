/*
 * A part of a job's log as readable text. Only as much of each end is cleaned as a reply can hold,
 * so the cost does not grow with the log.
 */
#pragma once

#include "agent/exec/job_log.h"
#include "lib/base/output.h"

/* The whole text is in `head`, unless `skipped` bytes of the log lie between that and `tail`. */
struct excerpt {
    struct buf head, tail;
    uint64_t skipped;
};

void excerpt_free(struct excerpt *excerpt);

/* Covers the offsets from `from` up to `end`, well enough for any reply of up to `max` bytes. */
void excerpt_take(struct excerpt *excerpt, const struct job_log *log, uint64_t from, uint64_t end,
                  size_t max, enum output_source source);

/* What it would take to show it whole; SIZE_MAX if that cannot be done. */
size_t excerpt_size(const struct excerpt *excerpt);

/*
 * Appends at most `max` bytes: the whole, or else the tail, a mark and perhaps the head. Returns
 * how long that head is, or -1 if nothing was cut.
 */
ssize_t excerpt_format(const struct excerpt *excerpt, size_t max, bool with_head, struct buf *out);
