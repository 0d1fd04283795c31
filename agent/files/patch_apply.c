/* Places each hunk in turn in an array of the file's lines, and joins them at the end. */
#include "agent/files/nearest.h"
#include "agent/files/patch_reader.h"
#include "agent/files/text.h"
#include "lib/utf8.h"

#define LINES_MAX (2 * MIB)

/* Lines compared or moved. A file of identical lines could otherwise take hours. */
#define WORK_MAX (200 * (size_t)MIB)

#define NOWHERE SIZE_MAX

struct line {
    const char *data;
    uint32_t len;
    bool crlf;
    char sign;    /* in a hunk */
    bool has_bom; /* in a hunk */
    bool unended; /* in a hunk: "\ No newline at end of file" follows */
};

struct lines {
    struct line *at;
    size_t count;
};

struct document {
    struct lines lines;
    bool has_bom, unended;
    size_t cursor; /* just past the last change */
    ssize_t drift; /* how far the last hunk's end is from where the patch's numbers put it */
    size_t work;
};

enum strictness {
    EXACT,
    BUT_FOR_TRAILING_BLANKS,
};

static void lines_release(struct lines *lines)
{
    free(lines->at);
}

static struct slice chars(const struct line *line)
{
    return SLICE(line->data, line->len);
}

static struct line make_line(struct slice text, char sign)
{
    bool crlf = slice_ends_with(text, "\r");

    return (struct line){text.data, (uint32_t)(text.len - crlf), crlf, .sign = sign};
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

    document->has_bom = slice_eat(&text, UTF8_BOM);
    document->unended = text.len && !slice_ends_with(text, "\n");
    int r = allocate(lines, text_count_lines(text), err);
    while (r == 0 && slice_split(&text, '\n', &line))
        lines->at[lines->count++] = make_line(line, ' ');

    /* Should it get an ending, that is its neighbour's; a CR that it has is part of its text. */
    if (r == 0 && document->unended && lines->count) {
        struct line *last = &lines->at[lines->count - 1];

        last->len += last->crlf;
        last->crlf = lines->count > 1 && last[-1].crlf;
    }
    return r;
}

static int read_hunk(const struct patch_file *file, struct slice body, struct lines *hunk,
                     struct error *err)
{
    struct slice text;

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
        struct slice bare = text;
        bool has_bom = slice_eat(&bare, UTF8_BOM);
        hunk->at[hunk->count] = make_line(text, sign);
        hunk->at[hunk->count++].has_bom = has_bom;
    }
    return r;
}

static struct slice comparable(const struct line *line, enum strictness strictness)
{
    struct slice text = chars(line);

    while (slice_eat(&text, UTF8_BOM))
        continue;
    while (strictness != EXACT && text.len && strchr(" \t\r", text.data[text.len - 1]))
        text.len--;
    return text;
}

static bool matches_at(struct document *document, const struct lines *hunk, size_t at,
                       enum strictness strictness)
{
    for (const struct line *line = hunk->at; line != hunk->at + hunk->count; line++) {
        if (++document->work > WORK_MAX)
            return false;
        if (line->sign == '+')
            continue;
        if (at == document->lines.count ||
            !slice_equal(comparable(line, strictness),
                         comparable(&document->lines.at[at++], strictness)))
            return false;
    }
    return true;
}

/* The match at or after `from` that is nearest to `near`. */
static size_t search(struct document *document, const struct lines *hunk, size_t from, size_t near)
{
    size_t count = document->lines.count;

    near = MIN(MAX(near, from), count);
    for (enum strictness s = EXACT; s <= BUT_FOR_TRAILING_BLANKS && from <= count; s++) {
        for (size_t step = 0; near + step <= count || step <= near - from; step++) {
            if (near + step <= count && matches_at(document, hunk, near + step, s))
                return near + step;
            if (step && step <= near - from && matches_at(document, hunk, near - step, s))
                return near - step;
        }
    }
    return NOWHERE;
}

static size_t find_anchor(struct document *document, struct slice anchor, size_t from)
{
    size_t partial = NOWHERE;

    for (size_t i = from; i < document->lines.count && ++document->work <= WORK_MAX; i++) {
        struct slice line = slice_trim(chars(&document->lines.at[i]));

        if (slice_equal(line, anchor))
            return i;
        if (partial == NOWHERE && memmem(line.data, line.len, anchor.data, anchor.len))
            partial = i;
    }
    return partial;
}

/* Sets *line to that of the last anchor, or to NOWHERE if there is none. */
static int follow_anchors(struct document *document, struct slice anchors, size_t *line,
                          struct error *err)
{
    for (*line = NOWHERE; anchors.len;) {
        struct slice anchor = slice_trim(slice_skip(patch_take_line(&anchors), strlen("@@")));
        bool first = *line == NOWHERE;

        /* Models also write a unified diff's numbers here. */
        if (!anchor.len || (slice_starts_with(anchor, "-") && memchr(anchor.data, '@', anchor.len)))
            continue;
        if (slice_ends_with(anchor, " @@"))
            anchor = slice_trim(slice_head(anchor, anchor.len - strlen(" @@")));
        *line = find_anchor(document, anchor, first ? document->cursor : *line + 1);
        if (*line == NOWHERE && first)
            *line = find_anchor(document, anchor, 0);
        if (*line == NOWHERE)
            return error_set(err, ESRCH, "no line has the text of \"@@ %.*s\"", SLICE_ARG(anchor));
    }
    return 0;
}

static size_t count_without(const struct lines *hunk, char sign)
{
    size_t count = 0;

    for (size_t i = 0; i < hunk->count; i++)
        count += hunk->at[i].sign != sign;
    return count;
}

static int fail_unmatched(const struct document *document, const struct lines *hunk,
                          struct slice text, struct error *err)
{
    AUTO_BUF struct buf wanted = {0}, words = {0};

    if (document->work > WORK_MAX)
        return error_set(err, E2BIG, "finding its place takes too long; use file_edit");
    for (size_t i = 0; i < hunk->count; i++)
        if (hunk->at[i].sign != '+')
            buf_append(&wanted, chars(&hunk->at[i]));
    nearest_describe(text, buf_slice(&wanted), &words);
    return error_set(err, ESRCH, "its ' ' and '-' lines are not in the file. %s",
                     buf_string(&words));
}

/* Sets *at to where the hunk belongs, or to NOWHERE. */
static int place(struct document *document, const struct patch_hunk *spec, const struct lines *hunk,
                 bool alone, size_t *at, struct error *err)
{
    size_t count = document->lines.count, anchor;

    int r = follow_anchors(document, spec->anchors, &anchor, err);
    if (r < 0)
        return r;
    size_t from = anchor == NOWHERE ? document->cursor : anchor, near = spec->at_end ? count : 0;
    if (spec->numbered)
        near = (size_t)MAX((ssize_t)spec->old_line + document->drift, 0);

    if (!count_without(hunk, '+')) {
        bool anchored = anchor != NOWHERE && !spec->at_end;

        *at = spec->numbered ? MIN(near, count) : anchored ? anchor + 1 : count;
        return 0;
    }
    *at = search(document, hunk, from, near);
    if (*at == NOWHERE && anchor == NOWHERE && from)
        *at = search(document, hunk, 0, near);
    if (*at == NOWHERE || !alone || spec->numbered || spec->at_end || anchor != NOWHERE)
        return 0;

    /* With no number, anchor or other hunk to go by, the first match would be a mere guess. */
    size_t other = search(document, hunk, *at + 1, 0);
    if (other != NOWHERE &&
        matches_at(document, hunk, other, EXACT) == matches_at(document, hunk, *at, EXACT))
        return error_set(err, EEXIST, "it fits at both line %zu and line %zu; give more context",
                         *at + 1, other + 1);
    return 0;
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
    if (first && line->has_bom && line->sign != ' ') {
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
            line.crlf = lines->at[old ? old - 1 : 0].crlf;
        if (line.sign != '-')
            hunk->at[kept++] = line.sign == '+' ? line : lines->at[old];
        if (line.sign != ' ')
            document->cursor = at + kept;
        old += line.sign != '+';
    }
    hunk->count = kept;
}

static int apply_hunk(struct document *document, const struct patch_file *file,
                      const struct patch_hunk *spec, struct slice text, struct error *err)
{
    CLEANUP(lines_release) struct lines hunk = {0};
    struct lines *lines = &document->lines;
    size_t at = NOWHERE;

    int r = read_hunk(file, spec->body, &hunk, err);
    if (r < 0)
        return r;

    /* A file of only a byte order mark is empty to an editor, but has one line to diff. */
    if (spec == file->hunks && slice_is(text, UTF8_BOM) && count_without(&hunk, '+')) {
        lines->at[lines->count++] = make_line(slice_of(""), ' ');
        document->unended = true;
    }
    if ((r = place(document, spec, &hunk, file->hunk_count == 1, &at, err)) < 0)
        return r;
    if (at == NOWHERE || document->work > WORK_MAX)
        return fail_unmatched(document, &hunk, text, err);

    size_t old_count = count_without(&hunk, '+'), following = lines->count - at - old_count;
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
    if (spec->numbered)
        document->drift = (ssize_t)(at + hunk.count) - (ssize_t)(spec->old_line + old_count);
    return 0;
}

static void write_document(const struct document *document, struct buf *out)
{
    if (document->has_bom)
        buf_puts(out, UTF8_BOM);
    for (size_t i = 0; i < document->lines.count; i++) {
        const struct line *line = &document->lines.at[i];

        buf_append(out, chars(line));
        if (i + 1 < document->lines.count || !document->unended)
            buf_puts(out, line->crlf ? "\r\n" : "\n");
    }
}

int patch_apply(const struct patch_file *file, struct slice text, struct buf *out,
                struct error *err)
{
    struct document document = {0};

    int r = read_document(text, &document, err);
    for (size_t i = 0; r == 0 && i < file->hunk_count; i++) {
        r = apply_hunk(&document, file, &file->hunks[i], text, err);
        if (r < 0)
            r = error_wrap(err, r, "hunk %zu of %zu", i + 1, file->hunk_count);
    }
    if (r == 0)
        write_document(&document, out);
    lines_release(&document.lines);
    return r ?: buf_check(out, "the patched file", err);
}
