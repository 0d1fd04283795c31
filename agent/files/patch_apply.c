/* Places each hunk in turn in an array of the file's lines, and joins them at the end. */
#include "agent/files/patch_lines.h"
#include "agent/files/text.h"
#include "lib/base/utf8.h"

#define LINES_MAX (2 * MIB)

void lines_release(struct lines *lines)
{
    free(lines->at);
}

size_t lines_count_without(const struct lines *hunk, char sign)
{
    size_t count = 0;

    for (size_t i = 0; i < hunk->count; i++)
        count += hunk->at[i].sign != sign;
    return count;
}

static struct line make_line(struct slice text, char sign)
{
    bool crlf = slice_ends_with(text, "\r");

    return (struct line){text.data, (uint32_t)(text.len - crlf), .crlf = crlf, .sign = sign};
}

static int allocate(struct lines *lines, size_t count, struct error *err)
{
    if (count > LINES_MAX)
        return error_set(err, EFBIG, "more than %zu lines cannot be patched", LINES_MAX);
    lines->at = xreallocarray(lines->at, count + 1, sizeof(*lines->at));
    return 0;
}

static int read_document(struct slice text, struct document *document, struct error *err)
{
    struct lines *lines = &document->lines;
    struct slice line;

    document->text = text;
    document->has_bom = slice_eat(&text, UTF8_BOM);
    document->unended = text.len && !slice_ends_with(text, "\n");
    int r = allocate(lines, text_count_lines(text), err);
    for (; r == 0 && slice_split(&text, '\n', &line); lines->count++) {
        lines->at[lines->count] = make_line(line, ' ');
        lines->at[lines->count].number = (uint32_t)lines->count;
    }
    document->text_lines = lines->count;

    /* Should it get an ending, that is its neighbour's; a CR that it has is part of its text. */
    if (r == 0 && document->unended && lines->count) {
        struct line *last = &lines->at[lines->count - 1];

        last->len += last->crlf;
        last->crlf = lines->count > 1 && last[-1].crlf;
    }
    return r;
}

int patch_read_hunk(const struct patch_file *file, const struct patch_hunk *spec,
                    struct lines *hunk, struct error *err)
{
    struct slice body = spec->body, text;

    hunk->count = 0;
    int r = allocate(hunk, text_count_lines(body), err);
    while (r == 0 && slice_split(&body, '\n', &text)) {
        text.len -= file->crlf && slice_ends_with(text, "\r");
        if (slice_starts_with(text, "\\")) {
            if (hunk->count)
                hunk->at[hunk->count - 1].unended = true;
            continue;
        }

        /* An empty line is context whose space was trimmed, or a new file's without its '+'. */
        char sign = file->action == PATCH_ADD ? '+' : ' ';
        if (text.len && text.data[0] != '\r') {
            sign = text.data[0];
            text = slice_skip(text, 1);
        }
        hunk->at[hunk->count++] = make_line(text, sign);
    }
    return r;
}

/* A hunk with a CR in it means its endings. Any other takes the file's. */
static bool states_endings(const struct lines *hunk)
{
    for (size_t i = 0; i < hunk->count; i++)
        if (hunk->at[i].crlf)
            return true;
    return false;
}

/* Notes what one of a hunk's lines says about the start and the end of the file. */
static void note_edges(struct document *document, struct line *line, bool first, bool at_end)
{
    if (first && slice_starts_with(line_chars(line), UTF8_BOM) && line->sign != ' ') {
        document->has_bom = line->sign == '+';
        line->data += strlen(UTF8_BOM);
        line->len -= (uint32_t)strlen(UTF8_BOM);
    }
    if (at_end && line->unended && line->sign != ' ')
        document->unended = line->sign == '+';
}

/* Turns the hunk into the lines that replace the `old_count` at `at`. */
static void merge(struct document *document, struct lines *hunk, size_t at, size_t old_count)
{
    const struct lines *lines = &document->lines;
    bool literal = states_endings(hunk), at_end = at + old_count == lines->count;
    size_t kept = 0, old = at;

    for (size_t i = 0; i < hunk->count; i++) {
        struct line line = hunk->at[i];

        note_edges(document, &line, line.sign == '+' ? at + kept == 0 : old == 0, at_end);
        if (line.sign == '+' && !literal && lines->count)
            line.crlf = lines->at[old && (old > at || !old_count) ? old - 1 : old].crlf;
        line.number = (uint32_t)document_number(document, old);
        if (line.sign != '-')
            hunk->at[kept++] = line.sign == '+' ? line : lines->at[old];
        if (line.sign != ' ')
            document->cursor = at + kept;
        old += line.sign != '+';
    }
    hunk->count = kept;
}

static void note_offset(struct document *document, const struct patch_file *file,
                        const struct patch_hunk *spec, size_t at, struct patch_notes *notes)
{
    size_t number = document_number(document, at);

    document->offset = (ssize_t)number - (ssize_t)spec->old_line;
    if (document->offset && notes->count++ < PATCH_NOTES_MAX)
        buf_printf(&notes->words, "%sHunk %zu of %s was applied at line %zu, not %zu.",
                   notes->words.len ? " " : "", (size_t)(spec - file->hunks) + 1, notes->path,
                   number + 1, spec->old_line + 1);
}

static int apply_hunk(struct document *document, const struct patch_file *file,
                      const struct patch_hunk *spec, struct patch_notes *notes, struct error *err)
{
    CLEANUP(lines_release) struct lines hunk = {0};
    struct lines *lines = &document->lines;
    size_t at;

    int r = patch_read_hunk(file, spec, &hunk, err);
    if (r < 0)
        return r;

    /* A file of only a byte order mark is empty to an editor, but has one line to diff. */
    if (spec == file->hunks && slice_is(document->text, UTF8_BOM) &&
        lines_count_without(&hunk, '+')) {
        lines->at[lines->count++] = make_line(slice_of(""), ' ');
        document->text_lines = 1;
        document->unended = true;
    }
    if ((r = patch_place(document, file, spec, &hunk, &at, err)) < 0)
        return r;
    if (spec->numbered)
        note_offset(document, file, spec, at, notes);

    size_t old_count = lines_count_without(&hunk, '+'), following = lines->count - at - old_count;
    document->cursor = at + old_count;
    merge(document, &hunk, at, old_count);
    r = allocate(lines, lines->count + hunk.count, err);
    if (r < 0)
        return r;
    memmove(lines->at + at + hunk.count, lines->at + at + old_count,
            following * sizeof(*lines->at));
    memcpy(lines->at + at, hunk.at, hunk.count * sizeof(*lines->at));
    lines->count = at + hunk.count + following;
    document->work += following / 8;
    return 0;
}

static void write_document(const struct document *document, struct buf *out)
{
    if (document->has_bom)
        buf_puts(out, UTF8_BOM);
    for (size_t i = 0; i < document->lines.count; i++) {
        const struct line *line = &document->lines.at[i];

        buf_append(out, line_chars(line));
        if (i + 1 < document->lines.count || !document->unended)
            buf_puts(out, line->crlf ? "\r\n" : "\n");
    }
}

static int apply_by_lines(const struct patch_file *file, struct slice text, struct buf *out,
                          struct patch_notes *notes, struct error *err)
{
    struct document document = {0};

    int r = read_document(text, &document, err);
    for (size_t i = 0; r == 0 && i < file->hunk_count; i++) {
        r = apply_hunk(&document, file, &file->hunks[i], notes, err);
        if (r < 0)
            r = error_wrap(err, r, "hunk %zu of %zu", i + 1, file->hunk_count);
    }
    if (r == 0)
        write_document(&document, out);
    lines_release(&document.lines);
    return r;
}

int patch_apply(const struct patch_file *file, struct slice text, struct buf *out,
                struct patch_notes *notes, struct error *err)
{
    int r = patch_apply_exactly(file, text, out) ? 0 : apply_by_lines(file, text, out, notes, err);

    return r ?: buf_check(out, "the patched file", err);
}
