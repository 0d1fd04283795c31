/* One line that ripgrep reports, however long, and the short parts of it that are shown. */
#pragma once

#include "agent/files/path.h"

/* Of a long line's matches. Any more are only counted. */
#define SEARCH_PLACES_MAX 5

struct search_place {
    size_t column;     /* in bytes */
    struct buf around; /* the line from a little before that */
};

/* Zeroed is empty. */
struct search_line {
    size_t number;
    size_t offset; /* as file_read counts; set only if it is long */
    bool is_long;
    struct search_place places[SEARCH_PLACES_MAX];
    size_t place_count, unshown;
};

/*
 * Takes note of the numbers in a piece of ripgrep's message. Returns how many bytes it is done
 * with; the rest are to be passed again, with the piece that follows.
 */
size_t search_line_scan(struct search_line *line, struct slice piece, bool last);

/* Fills in the places from the line's text or, if that is SLICE_NONE, from the file. May wait. */
int search_line_fill(struct search_line *line, struct slice text, const struct path *file,
                     const char *charset);

/* Appends what is shown of a place. Returns whether that has bytes which are not text. */
bool search_line_show(const struct search_line *line, size_t place, struct buf *out);

void search_line_release(struct search_line *line);
