#include "agent/files/nearest.h"

#include "agent/files/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define GRAM_BUCKET_BITS 14
#define SHOWN_BYTES_MAX ((size_t)1200)
#define LINE_CONTEXT_MAX ((size_t)200)

/* Moves through a text, past its white space, and hashes the last three characters. */
struct grams {
    struct slice text;
    size_t at;
    uint32_t recent;
};

static bool next_gram(struct grams *grams, uint32_t *bucket)
{
    while (grams->at < grams->text.len) {
        unsigned char c = (unsigned char)grams->text.data[grams->at++];

        if (isspace(c))
            continue;
        grams->recent = (grams->recent << 8 | (uint32_t)tolower(c)) & 0xffffff;
        *bucket = grams->recent * 2654435761u >> (32 - GRAM_BUCKET_BITS);
        return true;
    }
    return false;
}

/* A window that matches in part may begin with something else: returns where the match does. */
static size_t skip_unshared(struct slice text, size_t start, const bool *is_wanted)
{
    struct grams grams = {text, start, 0};
    size_t first = start, second = start;
    uint32_t bucket;

    while (next_gram(&grams, &bucket) && !is_wanted[bucket]) {
        first = second;
        second = grams.at - 1;
    }
    return first;
}

/* Slides a window as long as `wanted` over the text, to where the two share the most trigrams. */
static bool find_window(struct slice text, struct slice wanted, size_t *start, size_t *end)
{
    AUTO_FREE int *lacking = xcalloc(1 << GRAM_BUCKET_BITS, sizeof(*lacking));
    AUTO_FREE bool *is_wanted = xcalloc(1 << GRAM_BUCKET_BITS, sizeof(*is_wanted));
    struct grams sample = {.text = wanted}, front = {.text = text}, back = {.text = text};
    size_t width = 0, seen = 0, shared = 0, best = 0;
    uint32_t bucket;

    for (; next_gram(&sample, &bucket); width++) {
        lacking[bucket]++;
        is_wanted[bucket] = true;
    }
    while (width && next_gram(&front, &bucket)) {
        shared += lacking[bucket]-- > 0;
        if (++seen > width && next_gram(&back, &bucket))
            shared -= ++lacking[bucket] > 0;
        if (shared > best) {
            best = shared;
            *start = back.at;
            *end = front.at;
        }
    }
    *start = skip_unshared(slice_head(text, *end), *start, is_wanted);
    return best * 3 > width;
}

static bool holds_but_for_space(struct slice text, struct slice wanted)
{
    AUTO_BUF struct buf haystack = {0}, needle = {0};

    for (size_t i = 0; i < text.len; i++)
        if (!isspace((unsigned char)text.data[i]))
            buf_putc(&haystack, text.data[i]);
    for (size_t i = 0; i < wanted.len; i++)
        if (!isspace((unsigned char)wanted.data[i]))
            buf_putc(&needle, wanted.data[i]);
    return haystack.len && needle.len &&
           memmem(haystack.data, haystack.len, needle.data, needle.len);
}

/* Shows the lines that the window touches, and of long ones only what is near it. */
static void put_nearest(struct slice text, struct slice wanted, size_t start, size_t end,
                        struct buf *out)
{
    size_t line_start = text_line_start(text, start), line_end = text_skip_lines(text, end - 1, 1);
    size_t from = start - MIN(start - line_start, LINE_CONTEXT_MAX);
    size_t to = MIN(line_end, end + LINE_CONTEXT_MAX);
    struct slice near = utf8_trim_end(utf8_trim_start(slice_between(text, from, to)));
    struct slice shown = text_fit_escaped(near, TEXT_UTF8, SHOWN_BYTES_MAX);

    buf_printf(out, "The nearest text is at line %zu", text_line_number(text, start));
    if (from > line_start)
        buf_printf(out, ", %zu bytes in", start - line_start);
    buf_printf(out, "%s:\n%s",
               holds_but_for_space(near, wanted) ? ", and differs only in white space" : "",
               from > line_start ? "..." : "");
    text_escape(shown, TEXT_UTF8, out);
    buf_puts(out, shown.len < near.len || to < line_end ? "..." : "");
}

void nearest_describe(struct slice text, struct slice wanted, struct buf *out)
{
    size_t start = 0, end = 0;

    if (slice_contains(text, "\r") && !slice_contains(text, "\n"))
        buf_puts(out, "The file's lines end with \\r alone, so use file_edit and write them so. ");
    if (!find_window(text, wanted, &start, &end)) {
        buf_puts(out, "Nothing in the file is like it; read the file again.");
        return;
    }
    while (isspace((unsigned char)text.data[start]))
        start++;
    put_nearest(text, wanted, start, end, out);
}
