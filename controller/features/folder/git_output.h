/* What git prints for a folder's commands. Nothing here runs git or touches a file. */
#pragma once

#include "lib/base/buf.h"
#include "lib/folder/item.h"

struct listed_ref {
    struct slice id, name;
    struct slice target; /* empty unless it is symbolic */
};

/* Takes the next line of "ID NAME TARGET" whose name can be that of a file below refs/. */
bool git_output_next_ref(struct slice *rest, struct listed_ref *ref);

/* From the line "ID blob SIZE" of cat-file --batch. Negative if it says anything else. */
int64_t git_output_blob_size(struct slice line, const char *id);

/* Sets only the version's id. */
bool git_output_version(struct slice hex, struct version *version);

/*
 * Adds to a list of strings the folder of hooks, and the path in each of `config -z`'s entries.
 * `places` has a line for the top of the working tree, and one for the common folder.
 */
void git_output_configured_paths(struct slice places, struct slice config, struct buf *paths);
