/* Turns ripgrep's JSON lines into file_search's matches, as they come, until there are enough. */
#pragma once

#include "agent/files/path.h"
#include "agent/files/pattern.h"
#include "lib/io/stream.h"

struct search {
    const struct path *root;
    const struct pattern_glob *glob;
    const char *charset; /* may be NULL */
    int64_t context, results_left, bytes_left;

    cJSON *matches;  /* the caller's */
    cJSON *binaries; /* files that were searched only up to a NUL */
    const char *cut; /* what to do about it */
    bool began, met_other_bytes;

    struct path file; /* the one being reported */
    bool file_wanted;
    cJSON *last, *before; /* this file's latest match, and the context for its next */
};

/* Ripgrep must name files from the root, as "./NAME", unless the root is the one file. */
int search_read(struct search *search, struct stream *output);

void search_release(struct search *search);
