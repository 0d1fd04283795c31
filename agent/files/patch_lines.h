/* What the parts that apply a patch share: a file and a hunk as arrays of lines. */
#pragma once

#include "agent/files/patch.h"

/* Lines compared or moved. A file of identical lines could otherwise take hours. */
#define PATCH_WORK_MAX (200 * (size_t)MIB)

struct line {
    const char *data;
    uint32_t len;
    uint32_t number; /* in a document: how many lines of the unpatched file precede it */
    bool crlf;
    char sign;    /* in a document, '+' if a hunk has added it */
    bool unended; /* in a hunk: "\ No newline at end of file" follows */
};

struct lines {
    struct line *at;
    size_t count;
};

struct document {
    struct slice text; /* unpatched */
    size_t text_lines;
    struct lines lines;
    bool has_bom, unended;
    size_t cursor;  /* just past the last change */
    ssize_t offset; /* how far from its number the last numbered hunk was found */
    size_t work;
};

static inline struct slice line_chars(const struct line *line)
{
    return SLICE(line->data, line->len);
}

/* The `number` of the line at an index, which may be that of the end. */
static inline size_t document_number(const struct document *document, size_t at)
{
    return at < document->lines.count ? document->lines.at[at].number : document->text_lines;
}

size_t lines_count_without(const struct lines *hunk, char sign);
void lines_release(struct lines *lines);

/* Replaces *hunk with the lines of `spec`. */
int patch_read_hunk(const struct patch_file *file, const struct patch_hunk *spec,
                    struct lines *hunk, struct error *err);

/* Sets *at to the index in the document of the one place where the hunk belongs. */
int patch_place(struct document *document, const struct patch_file *file,
                const struct patch_hunk *spec, const struct lines *hunk, size_t *at,
                struct error *err);

/* Appends the patched text if every hunk fits at its number, byte for byte. Else it adds nothing.
 */
bool patch_apply_exactly(const struct patch_file *file, struct slice text, struct buf *out);
