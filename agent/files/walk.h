/*
 * Walks a tree as file_list and file_search see it, and keeps account of what it passes over.
 * It goes breadth first, so that a cut listing loses its deepest entries and not its last folders.
 */
#pragma once

#include "agent/files/path.h"
#include "agent/files/pattern.h"

struct walk {
    const struct path *root;
    const struct pattern_glob *glob;
    bool include_hidden, include_ignored;
    int64_t depth, deadline;

    /* Gets each entry that is wanted. Without it, the walk only looks for links. */
    void (*found)(struct walk *walk, const char *path, const struct stat *st);
    void *owner;

    const char *cut; /* set to end the walk: what to do about it */
    size_t ignored, hidden, unreadable;
    size_t link_count; /* of links not followed */
    cJSON *links;      /* the paths of the first of them */

    /* The rest is for walk.c. */
    STAILQ_HEAD(, folder) folders; /* all stay until the end, for their rules */
    size_t folder_count, root_len;
};

/* For fiber_offload, with a struct walk. Fails only if the root cannot be read. */
int walk_run(void *argument, struct error *err);

/* Adds `skippedLinks` to a result, if there are any. */
void walk_report_links(struct walk *walk, cJSON *result);

void walk_release(struct walk *walk);
