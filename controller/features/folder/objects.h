/*
 * Every version of a file that either side has shown, in a bare repository of Berth's own. Only
 * Berth makes its trees, from paths that it has checked. It has no attributes and no configuration,
 * so nothing in a file decides how it is compared or merged.
 */
#pragma once

#include "controller/features/folder/folder.h"
#include "controller/features/folder/local_git.h"
#include "controller/features/folder/pack.h"

int objects_create(const struct folder *folder, struct error *err);

/* A run of contents going in or out. Give it its folder, and zero the rest. */
struct objects {
    const struct folder *folder;
    struct pack
        pack; /* if it is given the folder too, for contents that the store cannot have yet */
    struct local_git git;
    struct wire wire;
    uint64_t unchecked_bytes; /* stored since the disk's room was looked at */
};

void objects_free(struct objects *objects);
#define AUTO_OBJECTS CLEANUP(objects_free)

/* Takes the item's content from `from`, and sets its id. Both also go to `copy`, if not NULL. */
int objects_add(struct objects *objects, struct item *item, struct wire *from, struct wire *copy,
                struct error *err);

/* Nothing that was added lasts before this. */
int objects_finish(struct objects *objects, struct error *err);

/* Sends the item with the content of its version. */
int objects_send(struct objects *objects, const struct item *item, struct wire *to,
                 struct error *err);

/* Makes `ref` a commit of the old versions in `changes`. */
int objects_keep_old(const struct folder *folder, const struct items *changes, const char *ref,
                     struct error *err);

/* Appends what `git diff-tree` says of `changes`, with these options. */
int objects_diff(const struct folder *folder, const struct items *changes,
                 const char *const *options, struct buf *out, struct error *err);

enum merged {
    MERGED_CLEANLY,
    MERGED_WITH_MARKERS,
    MERGED_NOT
};

/* Merges text, and returns an enum merged. Only the id of *result is set. `labels` has three. */
int objects_merge(const struct folder *folder, const struct version *const versions[3],
                  const char *const labels[3], struct version *result, struct error *err);
