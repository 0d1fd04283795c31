/* Finds the one place where a hunk belongs: by its number, its anchors, its lines and its turn. */
#include "agent/files/nearest.h"
#include "agent/files/patch_lines.h"
#include "agent/files/patch_reader.h"
#include "lib/base/utf8.h"

#define NOWHERE SIZE_MAX

enum strictness {
    EXACT,
    BUT_FOR_TRAILING_BLANKS,
};

struct fit {
    size_t at;
    size_t start;        /* the line of its first anchor, or else `at` */
    unsigned looseness;  /* how many of its anchors, and its lines, are not matched exactly */
    struct slice absent; /* an anchor that no line has */
};

static struct slice comparable(const struct line *line, enum strictness strictness)
{
    struct slice text = line_chars(line);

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
        if (++document->work > PATCH_WORK_MAX)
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

static size_t search(struct document *document, const struct lines *hunk, size_t from,
                     unsigned *looseness)
{
    for (enum strictness s = EXACT; s <= BUT_FOR_TRAILING_BLANKS; s++, ++*looseness)
        for (size_t at = from; at < document->lines.count && document->work <= PATCH_WORK_MAX; at++)
            if (matches_at(document, hunk, at, s))
                return at;
    return NOWHERE;
}

static size_t find_anchor(struct document *document, struct slice anchor, size_t from,
                          unsigned *looseness)
{
    size_t partial = NOWHERE;

    for (size_t i = from; i < document->lines.count && ++document->work <= PATCH_WORK_MAX; i++) {
        struct slice line = slice_trim(line_chars(&document->lines.at[i]));

        if (slice_equal(line, anchor))
            return i;
        if (partial == NOWHERE && memmem(line.data, line.len, anchor.data, anchor.len))
            partial = i;
    }
    ++*looseness;
    return partial;
}

/* The text of the next "@@" line that has any, other than numbers. Empty after the last. */
static struct slice take_anchor(struct slice *anchors)
{
    while (anchors->len) {
        struct slice anchor = slice_trim(slice_skip(patch_take_line(anchors), strlen("@@")));

        if (!anchor.len || (slice_starts_with(anchor, "-") && memchr(anchor.data, '@', anchor.len)))
            continue;
        if (slice_ends_with(anchor, " @@"))
            anchor = slice_trim(slice_head(anchor, anchor.len - strlen(" @@")));
        return anchor;
    }
    return SLICE_NONE;
}

/* The first of the closest fits from a line on. A hunk that only adds follows its anchor. */
static struct fit first_fit(struct document *document, const struct patch_hunk *spec,
                            const struct lines *hunk, size_t from)
{
    struct fit fit = {NOWHERE, .start = NOWHERE};
    struct slice anchors = spec->anchors;

    for (struct slice anchor; (anchor = take_anchor(&anchors)).len;) {
        from = find_anchor(document, anchor, from + (fit.start != NOWHERE), &fit.looseness);
        if (from == NOWHERE)
            return (struct fit){NOWHERE, .absent = anchor};
        fit.start = MIN(fit.start, from);
    }
    if (lines_count_without(hunk, '+'))
        fit.at = search(document, hunk, from, &fit.looseness);
    else if (from <= document->lines.count)
        fit.at = fit.start == NOWHERE || spec->at_end ? document->lines.count : from + 1;
    fit.start = MIN(fit.start, fit.at);
    return fit;
}

/* The next place that fits as closely, under anchors of its own if the hunk has any. */
static size_t find_rival(struct document *document, const struct patch_hunk *spec,
                         const struct lines *hunk, struct fit fit)
{
    struct fit rival = fit;

    while (rival.at == fit.at)
        rival = first_fit(document, spec, hunk, rival.start + 1);
    return rival.looseness <= fit.looseness ? rival.at : NOWHERE;
}

/* The index just past the last line that a hunk at `at` removes, or at which it last adds. */
static size_t end_of_change(const struct lines *hunk, size_t at)
{
    size_t end = at + lines_count_without(hunk, '+');

    for (size_t i = hunk->count; i && hunk->at[i - 1].sign == ' '; i--)
        end--;
    return end;
}

/* Whether the hunks after `spec` all fit, in their order, from a line on. */
static bool rest_fits(struct document *document, const struct patch_file *file,
                      const struct patch_hunk *spec, size_t from)
{
    CLEANUP(lines_release) struct lines hunk = {0};

    while (++spec != file->hunks + file->hunk_count) {
        document->work += spec->body.len;
        if (document->work > PATCH_WORK_MAX || patch_read_hunk(file, spec, &hunk, IGNORE_ERROR) < 0)
            return false;
        size_t at = first_fit(document, spec, &hunk, from).at;
        if (at == NOWHERE)
            return false;
        from = end_of_change(&hunk, at);
    }
    return true;
}

static int fail_ambiguous(const struct document *document, const struct patch_hunk *spec,
                          size_t one, size_t other, struct error *err)
{
    return error_set(err, EEXIST, "it fits at both line %zu and line %zu; give more context%s",
                     document_number(document, MIN(one, other)) + 1,
                     document_number(document, MAX(one, other)) + 1,
                     spec->numbered ? ", or the right line number" : "");
}

static int fail_unmatched(const struct document *document, const struct lines *hunk,
                          struct slice absent_anchor, struct error *err)
{
    AUTO_BUF struct buf wanted = {0}, words = {0};

    if (absent_anchor.len)
        return error_set(err, ESRCH, "no line has the text of \"@@ %.*s\"",
                         SLICE_ARG(absent_anchor));
    for (size_t i = 0; i < hunk->count; i++)
        if (hunk->at[i].sign != '+')
            buf_append(&wanted, line_chars(&hunk->at[i]));
    nearest_describe(document->text, buf_slice(&wanted), &words);
    return error_set(err, ESRCH, "its ' ' and '-' lines are not in the file. %s",
                     buf_string(&words));
}

/* Hunks without numbers come in the file's order, which may leave one of two places for each. */
static int place_by_lines(struct document *document, const struct patch_file *file,
                          const struct patch_hunk *spec, const struct lines *hunk, size_t *at,
                          struct error *err)
{
    size_t from = spec->numbered ? 0 : document->cursor;
    struct fit fit = first_fit(document, spec, hunk, from);

    if (fit.at == NOWHERE && from)
        fit = first_fit(document, spec, hunk, 0);
    if (fit.at == NOWHERE)
        return fail_unmatched(document, hunk, fit.absent, err);
    *at = fit.at;

    bool changes = lines_count_without(hunk, ' ');
    size_t rival = changes ? find_rival(document, spec, hunk, fit) : NOWHERE;
    if (rival == NOWHERE ||
        (!spec->numbered && !rest_fits(document, file, spec, end_of_change(hunk, rival)) &&
         rest_fits(document, file, spec, end_of_change(hunk, fit.at))))
        return 0;
    return fail_ambiguous(document, spec, fit.at, rival, err);
}

/* Where the line that had this number is now. */
static size_t index_of(const struct document *document, size_t number)
{
    size_t low = 0, high = document->lines.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct line *line = &document->lines.at[middle];

        if (line->number < number + (line->sign == '+'))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t fit_at_number(struct document *document, const struct lines *hunk, ssize_t number)
{
    if (number < 0 || (size_t)number > document->text_lines)
        return NOWHERE;

    size_t at = index_of(document, (size_t)number);
    return matches_at(document, hunk, at, BUT_FOR_TRAILING_BLANKS) ? at : NOWHERE;
}

/* A number also holds if it is off by as much as the last one was. *at may be left NOWHERE. */
static int place_by_number(struct document *document, const struct patch_hunk *spec,
                           const struct lines *hunk, size_t *at, struct error *err)
{
    bool only_adds = !lines_count_without(hunk, '+');
    size_t shifted = fit_at_number(document, hunk, (ssize_t)spec->old_line + document->offset);
    size_t own = only_adds ? shifted : fit_at_number(document, hunk, (ssize_t)spec->old_line);

    if (own != shifted && own != NOWHERE && shifted != NOWHERE)
        return fail_ambiguous(document, spec, own, shifted, err);
    *at = MIN(own, shifted);
    if (*at == NOWHERE && only_adds)
        return error_set(err, ERANGE,
                         "it adds after line %zd, but the file has %zu lines; correct the number, "
                         "or give lines of context",
                         (ssize_t)spec->old_line + document->offset, document->text_lines);
    return 0;
}

int patch_place(struct document *document, const struct patch_file *file,
                const struct patch_hunk *spec, const struct lines *hunk, size_t *at,
                struct error *err)
{
    size_t count = document->lines.count, last = count - MIN(count, lines_count_without(hunk, '+'));
    int r = 0;

    *at = NOWHERE;
    if (spec->at_end && matches_at(document, hunk, last, BUT_FOR_TRAILING_BLANKS))
        *at = last;
    else if (spec->numbered)
        r = place_by_number(document, spec, hunk, at, err);
    if (r == 0 && *at == NOWHERE)
        r = place_by_lines(document, file, spec, hunk, at, err);

    /* A search that was cut short may have missed a rival. */
    if (document->work > PATCH_WORK_MAX)
        return error_set(err, E2BIG, "finding its place takes too long; use file_edit");
    return r;
}
