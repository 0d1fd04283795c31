/*
 * Patches, as pure functions: unified and git diffs, and the "*** Begin Patch" form.
 *
 * A diff that fits its file byte for byte is applied just as it is. But models miscount, so failing
 * that a hunk is found by its lines, which must match but for their endings and trailing blanks.
 * Nothing is guessed beyond that: a hunk that could be meant for either of two places is refused.
 */
#pragma once

#include "lib/base/buf.h"

#include <sys/types.h>

#define PATCH_FILES_MAX 1000
#define PATCH_HUNKS_MAX 100000

enum patch_action {
    PATCH_UPDATE,
    PATCH_ADD,
    PATCH_DELETE,
    PATCH_RENAME,
    PATCH_COPY,
};

struct patch_hunk {
    struct slice body;    /* lines that start with ' ', '-', '+' or '\', or are empty */
    struct slice anchors; /* "@@ text" lines: it lies after a line with each text, in turn */
    bool numbered;
    size_t old_line; /* how many of the file's lines precede it, if numbered */
    bool at_end;
};

/* From git diff --binary. */
struct patch_binary {
    struct slice lines; /* deflated, and in base 85; empty if the patch is of text */
    size_t size;        /* once inflated */
    bool is_delta;      /* it says how to make the new file from the old, and is not that file */
};

struct patch_file {
    enum patch_action action;
    char *old_path, *new_path; /* both are set; a plain diff's update may have two that differ */
    mode_t mode;               /* as git has it, type included; 0 if the patch does not say */
    bool crlf;                 /* the patch's own lines end with CRLF */
    bool git;                  /* it has git's header */
    bool generated;            /* it has hashes or timestamps, so a program wrote it */
    bool was_empty;            /* its old hash is that of an empty file */
    size_t commit;             /* in a series, how many commits have begun */
    struct patch_hunk *hunks;
    size_t hunk_count;
    struct patch_binary binary;
    struct slice old_hash, new_hash; /* from git's "index" line, perhaps shortened */
};

/* Refers to the text that it was parsed from. Zeroed is empty. */
struct patch {
    struct patch_file *files;
    size_t count;
    struct buf unindented; /* stands in for a text that is indented as a whole */
};

/* Sentences on the hunks that were applied away from their line numbers. */
struct patch_notes {
    const char *path; /* of the file at hand */
    struct buf words;
    size_t count;
};

#define PATCH_NOTES_MAX 20 /* any more are only counted */

/* Release the patch whether or not this succeeds. */
int patch_parse(struct slice text, struct patch *patch, struct error *err);
void patch_release(struct patch *patch);

/* Appends the patched text to `out`. */
int patch_apply(const struct patch_file *file, struct slice text, struct buf *out,
                struct patch_notes *notes, struct error *err);

/* The same for a file whose patch is binary. */
int patch_apply_binary(const struct patch_file *file, struct slice old, struct buf *out,
                       struct error *err);
