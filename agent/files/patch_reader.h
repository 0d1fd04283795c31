/* What the parsers of the two patch forms share. */
#pragma once

#include "agent/files/patch.h"

struct patch_reader {
    struct slice text, rest;
    struct patch *patch;
    size_t hunks, commits;
    struct error *err;
};

/* Takes the next line, without its LF or CRLF. Past the end, lines are empty. */
struct slice patch_take_line(struct slice *rest);

static inline struct slice patch_peek_line(struct slice rest)
{
    return patch_take_line(&rest);
}

static inline bool patch_at(const struct patch_reader *reader, const char *prefix)
{
    return slice_starts_with(reader->rest, prefix);
}

bool patch_is_body_line(struct slice line);

/* The text from `start` up to `rest`, less the empty lines at its end. */
struct slice patch_body_between(struct slice start, struct slice rest);

/* Fails with a complaint about the next line. */
int patch_fail(const struct patch_reader *reader, const char *complaint);

/* Starts a file at the next line. The pointer lasts until the next one is started. */
int patch_add_file(struct patch_reader *reader, struct patch_file **file);
int patch_add_hunk(struct patch_reader *reader, struct patch_file *file, struct patch_hunk hunk);

/* Takes up to so many digits. */
size_t patch_take_number(struct slice *text, unsigned base, size_t digits);

/* The two halves of "@@ -1,2 +1,3 @@". */
struct patch_counts {
    size_t old_lines, new_lines;
};

/* Numbers the hunk by its "@@" line. False if that has no numbers. */
bool patch_parse_numbers(struct slice line, struct patch_hunk *hunk, struct patch_counts *counts);

/* Whether a "--- " and a "+++ " line come next, and whether they name one file. */
bool patch_at_names(struct slice rest);
bool patch_names_agree(struct slice rest);

/* Takes the lines of a unified diff that precede a file's first hunk. */
int patch_parse_headers(struct patch_reader *reader, struct patch_file *file);

/* Takes "GIT binary patch" and its data. */
int patch_parse_binary(struct patch_reader *reader, struct patch_file *file);

int patch_parse_unified(struct patch_reader *reader);
int patch_parse_envelope(struct patch_reader *reader);
