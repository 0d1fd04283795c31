/* Charsets, escapes and pages. Four bytes choose the charset and the range, and a file follows. */
#include "agent/files/text.h"
#include "agent/files/page.h"
#include "tests/fuzz/support/fuzz.h"

static void decoding_loses_nothing(struct slice bytes, const char *charset)
{
    AUTO_TEXT struct text text = {0};
    AUTO_BUF struct buf again = {0};
    struct error err;

    if (text_decode(bytes, charset, &text, &err) < 0)
        return;
    ensure(text_encode(text.chars, text.encoding, &again, &err) == 0);
    ensure(slice_equal(buf_slice(&again), bytes));
}

static void what_fits_is_shown_whole(struct slice bytes, enum text_kind kind, size_t limit)
{
    AUTO_BUF struct buf whole = {0}, parts = {0};

    text_escape(bytes, kind, &whole);
    ensure(fuzz_is_utf8(buf_slice(&whole)) && buf_string(&whole));
    while (bytes.len) {
        struct slice part = text_fit_escaped(bytes, kind, limit);
        size_t before = parts.len;

        text_escape(part, kind, &parts);
        ensure(part.len && parts.len - before <= limit);
        bytes = slice_skip(bytes, part.len);
    }
    ensure(slice_equal(buf_slice(&parts), buf_slice(&whole)));
}

static void pieces_do_not_matter(struct slice text, size_t first, size_t count, size_t offset)
{
    CLEANUP(page_release) struct page page = {first, first + count - 1, offset, .keep_max = 16};
    size_t start = text_skip_lines(text, 0, first - 1), end = text_skip_lines(text, start, count);
    size_t piece = fuzz_piece(text);
    struct error err;

    for (struct slice rest = text; rest.len; rest = slice_skip(rest, piece))
        page_add(&page, slice_head(rest, piece));
    ensure(page_count_lines(&page) == text_count_lines(text));

    bool past_end = (first > 1 && start == text.len) || offset > end;
    ensure((page_check(&page, &err) < 0) == past_end);
    start = MAX(start, offset);
    if (past_end || start == end)
        return;
    ensure(slice_equal(buf_slice(&page.kept),
                       SLICE(text.data + start, MIN(end - start, page.keep_max))));
    ensure(page.start == start && page.start_line == text_line_number(text, start));
}

void fuzz(struct slice input)
{
    static const char *const charsets[] = {NULL,          "UTF-8",   "CP1252", "Shift_JIS",
                                           "ISO-2022-JP", "GB18030", "UTF-16", "CP1258"};
    uint8_t choice = fuzz_take_byte(&input), first = fuzz_take_byte(&input);
    uint8_t count = fuzz_take_byte(&input), offset = fuzz_take_byte(&input);

    decoding_loses_nothing(input, charsets[choice % ARRAY_SIZE(charsets)]);
    what_fits_is_shown_whole(input, choice % 2 ? TEXT_UTF8 : TEXT_UNKNOWN, 4u + offset);
    pieces_do_not_matter(input, 1u + first % 8, 1u + count % 8, offset);
}
