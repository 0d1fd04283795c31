/*
 * Replacing a piece of text, as a pure function. All that lies outside the piece is kept, and so is
 * whatever the old and the new piece have in common at their ends.
 *
 * "\n" in the old piece also matches "\r\n", and a new line ends as its neighbours do. An old piece
 * that has a "\r" and occurs just as it is turns that off, so line endings can be edited too.
 */
#pragma once

#include "lib/base/buf.h"

#define EDIT_SPLICES_KEPT 32

/* A range of the text before, and what took its place in the text after. */
struct splice {
    size_t old_start, old_end, new_start, new_end;
};

struct edit {
    struct slice old_text, new_text;
    bool replace_all;
    bool unknown_charset; /* then what follows a byte above 127 may be part of its character */

    size_t replacements;
    struct splice splices[EDIT_SPLICES_KEPT]; /* the first ones */
    size_t offsets[EDIT_SPLICES_KEPT];        /* in the text after, where their new_text starts */
};

/* Appends the edited text to `out`. Errors say where the nearest or the several matches are. */
int edit_apply(struct edit *edit, struct slice text, struct buf *out, struct error *err);

/* Whether a changed line is too long to show, so that the diff has only the text around each place.
 */
bool edit_in_long_line(const struct edit *edit, struct slice before, struct slice after);

/* Appends the hunks of a unified diff. Returns false if some of it had to be left out. */
bool edit_diff(const struct edit *edit, struct slice before, struct slice after, struct buf *out);
