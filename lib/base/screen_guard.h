/*
 * Lets a program that is not trusted draw on a person's terminal. It can do all that a full-screen
 * program needs, and ask questions whose answers it cannot choose. It cannot use the clipboard,
 * move files, rebind keys, recolour or move the window, or have the terminal type text of its own.
 */
#pragma once

#include "lib/base/buf.h"

enum screen_age {
    SCREEN_LIVE,
    SCREEN_REPLAYED, /* nobody waits for answers any more, so questions are left out */
    SCREEN_PAST,     /* only the modes that it sets still matter */
};

/* Zeroed is a terminal as a shell leaves it. */
struct screen_guard {
    struct buf unfinished;
    bool in_long_string;
    uint64_t changed_modes; /* by their place in the table of modes */
    unsigned keyboards_pushed, titles_pushed;
    bool has_margins, has_changed_keys, has_changed_cursor;
};

/* Appends what may pass of `bytes`, which may be cut anywhere. */
void screen_guard_pass(struct screen_guard *guard, struct slice bytes, enum screen_age age,
                       struct buf *out);

/* Appends what puts the terminal back as it was, whatever the program left undone; and frees. */
void screen_guard_end(struct screen_guard *guard, struct buf *out);
