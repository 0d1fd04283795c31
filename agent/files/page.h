/* Picks a range of lines and bytes out of a text that goes by in pieces. */
#pragma once

#include "lib/base/buf.h"

/* Set the first four, and zero the rest. */
struct page {
    size_t first_line, last_line; /* from 1, inclusive */
    size_t offset;                /* nothing before this byte is wanted */
    size_t keep_max;

    struct buf kept;
    size_t start, start_line; /* where `kept` begins */
    size_t end;               /* where the last line that is wanted ends, as far as seen */
    size_t seen, newlines;
    bool mid_line;
};

void page_add(struct page *page, struct slice piece);

/* Whether no further piece could add to `kept`. */
bool page_is_full(const struct page *page);

/* In all that was seen. A last line counts whether or not it ends with a newline. */
size_t page_count_lines(const struct page *page);

/* Once it is full or the text has ended: fails if the range starts past the end. */
int page_check(const struct page *page, struct error *err);

void page_release(struct page *page);
