#include "agent/files/page.h"

#include "agent/files/text.h"

/* The offset in the next piece at which the text's first `count` lines end. */
static size_t after_lines(const struct page *page, struct slice piece, size_t count)
{
    return text_skip_lines(piece, 0, count - MIN(count, page->newlines));
}

static void keep(struct page *page, struct slice piece)
{
    size_t to = after_lines(page, piece, page->last_line);
    size_t from = MAX(after_lines(page, piece, page->first_line - 1),
                      page->offset - MIN(page->offset, page->seen));

    if (to)
        page->end = page->seen + to;
    if (!page->kept.len && from <= to) {
        page->start = page->seen + from;
        page->start_line = page->newlines + text_line_number(piece, from);
    }
    buf_append(&page->kept,
               slice_head(slice_between(piece, from, to), page->keep_max - page->kept.len));
}

void page_add(struct page *page, struct slice piece)
{
    if (!piece.len)
        return;
    if (!page_is_full(page))
        keep(page, piece);
    page->seen += piece.len;
    page->newlines += text_line_number(piece, piece.len) - 1;
    page->mid_line = !slice_ends_with(piece, "\n");
}

bool page_is_full(const struct page *page)
{
    return page->kept.len == page->keep_max || page->newlines >= page->last_line;
}

size_t page_count_lines(const struct page *page)
{
    return page->newlines + page->mid_line;
}

int page_check(const struct page *page, struct error *err)
{
    if (page->first_line > MAX(page_count_lines(page), 1))
        return error_set(err, EINVAL, "start_line %zu is past the end: the file has %zu lines",
                         page->first_line, page_count_lines(page));
    if (page->offset > page->end)
        return error_set(err, EINVAL, "offset %zu is past the end, which is at %zu", page->offset,
                         page->end);
    return buf_check(&page->kept, "the content", err);
}

void page_release(struct page *page)
{
    buf_free(&page->kept);
}
