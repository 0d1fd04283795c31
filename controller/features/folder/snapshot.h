/* What one side holds now, from the answer to a scan. That answer may be hostile. */
#pragma once

#include "lib/folder/item.h"

struct snapshot {
    struct items files;    /* sorted. A file that was left out counts as it is in the base. */
    struct items left_out; /* the kind says why */
    struct items repositories;
};

void snapshot_free(struct snapshot *snapshot);
#define AUTO_SNAPSHOT CLEANUP(snapshot_free)

struct snapshot_source {
    struct wire *wire;
    const struct items *base, *seen; /* what the side was told */
    uint64_t bytes_max;

    /* Takes the content of an ITEM_FILE from the wire, and sets its id. */
    int (*take)(struct item *item, void *context, struct error *err);
    void *context;
};

/* Every path in `files` is below the folder and outside any .git, and none is below another. */
int snapshot_read(const struct snapshot_source *source, struct snapshot *snapshot,
                  struct error *err);

/* An item for each path at which two sorted lists differ, with both versions. */
int snapshot_compare(const struct items *old, const struct items *new, struct items *changes,
                     struct error *err);
