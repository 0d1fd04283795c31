/* Turns what a program wrote into text that is worth a model's attention. No state, and no I/O. */
#pragma once

#include "lib/base/buf.h"

/* The most that output_mark_gap appends. */
#define OUTPUT_MARK_MAX 48

enum output_source {
    OUTPUT_PIPE,
    OUTPUT_TERMINAL,         /* what is drawn on the alternate screen is left out */
    OUTPUT_ALTERNATE_SCREEN, /* the same, and the bytes begin there */
};

/*
 * Appends `bytes` as valid UTF-8 with no NUL and no escape sequence. Of text that was redrawn in
 * place, such as a progress bar, only the last frame remains.
 */
int output_clean(struct buf *out, struct slice bytes, enum output_source source);

/* At most `max` bytes from one end of `text`, cut between lines if that loses little. */
struct slice output_head(struct slice text, size_t max);
struct slice output_tail(struct slice text, size_t max);

/* Appends a line that says how much is missing. */
void output_mark_gap(struct buf *out, uint64_t omitted);

/* Appends `text`, or both ends of it in at most `max` bytes. Returns whether it was cut. */
bool output_cut(struct buf *out, struct slice text, size_t max);

/*
 * Appends `bytes` for a person's terminal: colours and redrawn lines work, but nothing can retitle
 * it, write to its clipboard or make it type.
 */
int output_defuse(struct buf *out, struct slice bytes);
