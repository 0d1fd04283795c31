/* The diff of an edit. The splices say what changed, so nothing has to be compared. */
#include "agent/files/edit.h"

#include "agent/files/text.h"
#include "lib/base/utf8.h"

#define CONTEXT_LINES ((size_t)2)
#define DIFF_BYTES_MAX (4 * KIB)
#define LINE_BYTES_MAX ((size_t)400)
#define EXCERPT_CONTEXT_BYTES ((size_t)100)

struct diff {
    struct slice before, after;
    struct buf *out;
    bool whole;
};

static bool at_line_start(struct slice text, size_t offset)
{
    return offset == 0 || text.data[offset - 1] == '\n';
}

/* Widens splices to whole lines, joining those that share one. Returns how many that leaves. */
static size_t widen(const struct diff *diff, const struct splice *splices, size_t count,
                    struct splice *blocks)
{
    size_t used = 0;

    for (const struct splice *s = splices; s != splices + count; s++) {
        size_t lead = s->old_start - text_line_start(diff->before, s->old_start);
        bool ends_line =
            at_line_start(diff->before, s->old_end) && at_line_start(diff->after, s->new_end);
        size_t trail = ends_line ? 0 : text_skip_lines(diff->before, s->old_end, 1) - s->old_end;

        if (!used || s->old_start - lead >= blocks[used - 1].old_end + !ends_line)
            blocks[used++] = (struct splice){s->old_start - lead, 0, s->new_start - lead, 0};
        blocks[used - 1].old_end = s->old_end + trail;
        blocks[used - 1].new_end = s->new_end + trail;
    }
    return used;
}

/* "..." marks where a line goes on beyond what is shown. */
static void put_part(struct diff *diff, char sign, struct slice lines, bool cut_start, bool cut_end)
{
    bool unended = lines.len && !cut_end && !slice_ends_with(lines, "\n");
    struct slice line;

    for (; slice_split(&lines, '\n', &line); cut_start = false) {
        bool cut = line.len > LINE_BYTES_MAX || (cut_end && !lines.len);

        if (diff->out->len > DIFF_BYTES_MAX) {
            diff->whole = false;
            return;
        }
        buf_printf(diff->out, "%c%s", sign, cut_start ? "..." : "");
        buf_append(diff->out, cut ? utf8_trim_end(slice_head(line, LINE_BYTES_MAX)) : line);
        buf_puts(diff->out, cut ? "...\n" : "\n");
        diff->whole &= !cut;
    }
    if (unended)
        buf_puts(diff->out, "\\ No newline at end of file\n");
}

static void put_lines(struct diff *diff, char sign, struct slice lines)
{
    put_part(diff, sign, lines, false, false);
}

static void put_excerpt(struct diff *diff, char sign, struct slice text, size_t start, size_t end)
{
    size_t line_start = text_line_start(text, start), line_end = text_skip_lines(text, end, 1);
    bool cut_start = start - line_start > EXCERPT_CONTEXT_BYTES;
    bool cut_end = line_end - end > EXCERPT_CONTEXT_BYTES;
    struct slice part = slice_between(text, cut_start ? start - EXCERPT_CONTEXT_BYTES : line_start,
                                      cut_end ? end + EXCERPT_CONTEXT_BYTES : line_end);

    part = cut_start ? utf8_trim_start(part) : part;
    put_part(diff, sign, cut_end ? utf8_trim_end(part) : part, cut_start, cut_end);
}

static void put_excerpts(struct diff *diff, const struct edit *edit, size_t count)
{
    for (size_t i = 0; i < count && diff->out->len <= DIFF_BYTES_MAX; i++) {
        const struct splice *s = &edit->splices[i];

        buf_printf(diff->out, "@@ -%zu +%zu @@ offset %zu\n",
                   text_line_number(diff->before, s->old_start),
                   text_line_number(diff->after, s->new_start), edit->offsets[i]);
        put_excerpt(diff, '-', diff->before, s->old_start, s->old_end);
        put_excerpt(diff, '+', diff->after, s->new_start, s->new_end);
    }
}

static bool in_long_line(struct slice text, size_t offset)
{
    return text_skip_lines(text, offset, 1) - text_line_start(text, offset) > LINE_BYTES_MAX;
}

bool edit_in_long_line(const struct edit *edit, struct slice before, struct slice after)
{
    for (size_t i = 0; i < MIN(edit->replacements, EDIT_SPLICES_KEPT); i++)
        if (in_long_line(before, edit->splices[i].old_start) ||
            in_long_line(after, edit->splices[i].new_start))
            return true;
    return false;
}

static void put_range(struct buf *out, char sign, struct slice text, size_t start, size_t end)
{
    size_t count = text_count_lines(slice_between(text, start, end));

    buf_printf(out, " %c%zu,%zu", sign, text_line_number(text, start) - !count, count);
}

static void put_hunk(struct diff *diff, const struct splice *first, const struct splice *last)
{
    size_t start = first->old_start;
    size_t end = text_skip_lines(diff->before, last->old_end, CONTEXT_LINES);

    for (size_t i = 0; i < CONTEXT_LINES && start; i++)
        start = text_line_start(diff->before, start - 1);
    buf_puts(diff->out, "@@");
    put_range(diff->out, '-', diff->before, start, end);
    put_range(diff->out, '+', diff->after, first->new_start - (first->old_start - start),
              last->new_end + (end - last->old_end));
    buf_puts(diff->out, " @@\n");

    for (const struct splice *block = first; block <= last; start = block++->old_end) {
        put_lines(diff, ' ', slice_between(diff->before, start, block->old_start));
        put_lines(diff, '-', slice_between(diff->before, block->old_start, block->old_end));
        put_lines(diff, '+', slice_between(diff->after, block->new_start, block->new_end));
    }
    put_lines(diff, ' ', slice_between(diff->before, start, end));
}

bool edit_diff(const struct edit *edit, struct slice before, struct slice after, struct buf *out)
{
    struct diff diff = {before, after, out, edit->replacements <= EDIT_SPLICES_KEPT};
    struct splice blocks[EDIT_SPLICES_KEPT];
    size_t kept = MIN(edit->replacements, EDIT_SPLICES_KEPT);

    if (slice_equal(before, after))
        return true;
    if (edit_in_long_line(edit, before, after)) {
        put_excerpts(&diff, edit, kept);
        return false;
    }

    size_t count = widen(&diff, edit->splices, kept, blocks);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && text_skip_lines(before, blocks[last].old_end,
                                                   2 * CONTEXT_LINES) >= blocks[last + 1].old_start)
            last++;
        if (out->len > DIFF_BYTES_MAX)
            return false;
        put_hunk(&diff, &blocks[first], &blocks[last]);
    }
    return diff.whole;
}
