#include "lib/base/output.h"

#include "lib/base/escape.h"
#include "lib/base/utf8.h"

#include <ctype.h>
#include <inttypes.h>

#define LINES_UP_MAX 256
#define COLUMNS_LEFT_MAX 65535
#define LINE_SEARCH_MAX (4 * KIB)

struct cleaner {
    struct buf *out;
    enum output_source source;
    size_t start;      /* where this call's text begins in `out` */
    size_t line;       /* where the current line does */
    size_t frame;      /* where the text since the last carriage return does */
    size_t home;       /* where the cursor last went to the top of the screen, or SIZE_MAX */
    unsigned frames;   /* how often the current line has been started again */
    bool returned;     /* the next text starts it again */
    unsigned up, left; /* how far the cursor is from the end; a move alone erases nothing */
};

static struct slice span(const struct cleaner *cleaner, size_t from, size_t to)
{
    return slice_between(buf_slice(cleaner->out), from, to);
}

static void start_line_at(struct cleaner *cleaner, size_t position)
{
    buf_truncate(cleaner->out, position);
    cleaner->line = cleaner->frame = position;
    cleaner->frames = cleaner->up = cleaner->left = 0;
    cleaner->returned = false;
    if (cleaner->home > position)
        cleaner->home = SIZE_MAX;
}

static void drop_previous_frame(struct cleaner *cleaner)
{
    struct slice latest = span(cleaner, cleaner->frame, SIZE_MAX);

    if (cleaner->frame == cleaner->line)
        return;
    memmove(cleaner->out->data + cleaner->line, latest.data, latest.len);
    buf_truncate(cleaner->out, cleaner->line + latest.len);
    cleaner->frame = cleaner->line;
}

static struct slice first_word(struct slice text)
{
    size_t len = 0;

    while (text.len && !isalpha((uint8_t)text.data[0]))
        text = slice_skip(text, 1);
    while (len < text.len && isalpha((uint8_t)text.data[len]))
        len++;
    return slice_head(text, len);
}

/* A message that breaks into a series of frames would hide how far they got, so that is kept. */
static void settle_line(struct cleaner *cleaner)
{
    struct slice previous = span(cleaner, cleaner->line, cleaner->frame);
    struct slice latest = span(cleaner, cleaner->frame, SIZE_MAX);

    if (cleaner->frames < 2 || !slice_trim(previous).len ||
        slice_equal(first_word(previous), first_word(latest)))
        drop_previous_frame(cleaner);
}

static void end_line(struct cleaner *cleaner)
{
    settle_line(cleaner);
    buf_putc(cleaner->out, '\n');
    start_line_at(cleaner, cleaner->out->len);
}

static void back_space(struct cleaner *cleaner)
{
    struct slice frame = span(cleaner, cleaner->frame, SIZE_MAX);

    if (frame.len && !cleaner->returned)
        buf_truncate(cleaner->out,
                     cleaner->frame + utf8_trim_end(slice_head(frame, frame.len - 1)).len);
}

static size_t start_of_line_above(const struct cleaner *cleaner, unsigned lines)
{
    size_t position = cleaner->line;

    for (; lines && position > cleaner->start; lines--) {
        struct slice above = span(cleaner, cleaner->start, position - 1);
        const char *newline = memrchr(above.data, '\n', above.len);

        position = cleaner->start + (newline ? (size_t)(newline - above.data) + 1 : 0);
    }
    return position;
}

/* A program that draws where it has gone back to means to draw all that follows again. */
static void erase_from_cursor(struct cleaner *cleaner)
{
    if (cleaner->up)
        start_line_at(cleaner, start_of_line_above(cleaner, cleaner->up));
    for (unsigned n = TAKE_VALUE(cleaner->left, 0);
         n && cleaner->out->len > cleaner->frame && !cleaner->returned; n--)
        back_space(cleaner);
}

static void add_text(struct cleaner *cleaner, struct slice text)
{
    erase_from_cursor(cleaner);
    if (TAKE_VALUE(cleaner->returned, false) && cleaner->out->len > cleaner->frame) {
        drop_previous_frame(cleaner);
        buf_putc(cleaner->out, '\n');
        cleaner->frame = cleaner->out->len;
        cleaner->frames++;
    }
    utf8_append_text(cleaner->out, text);
}

static void line_feed(struct cleaner *cleaner)
{
    if (!cleaner->up) {
        end_line(cleaner);
        return;
    }
    cleaner->up--;
    cleaner->returned = true;
}

static void go_to(struct cleaner *cleaner, const struct escape *escape)
{
    bool home = !escape->parameters.len || slice_is(escape->parameters, "1;1");

    if (home && cleaner->source != OUTPUT_PIPE && cleaner->home != SIZE_MAX)
        start_line_at(cleaner, cleaner->home);
    else if (cleaner->out->len > cleaner->line)
        end_line(cleaner);
    if (home)
        cleaner->home = cleaner->line;
}

static bool switches_screens(const struct escape *escape)
{
    return (escape->final == 'h' || escape->final == 'l') &&
           (slice_is(escape->parameters, "?1049") || slice_is(escape->parameters, "?1047"));
}

static void apply_control_sequence(struct cleaner *cleaner, const struct escape *escape)
{
    if (cleaner->source != OUTPUT_PIPE && switches_screens(escape))
        cleaner->source = escape->final == 'h' ? OUTPUT_ALTERNATE_SCREEN : OUTPUT_TERMINAL;
    if (cleaner->source == OUTPUT_ALTERNATE_SCREEN)
        return;

    unsigned distance = MAX(escape_number(escape, 1), 1);
    switch (escape->final) {
    case 'A':
    case 'F':
        cleaner->up = MIN(cleaner->up + distance, LINES_UP_MAX);
        break;
    case 'B':
    case 'E':
        cleaner->up -= MIN(cleaner->up, distance);
        break;
    case 'C':
        cleaner->left -= MIN(cleaner->left, distance);
        break;
    case 'D':
        cleaner->left = MIN(cleaner->left + distance, COLUMNS_LEFT_MAX);
        break;
    case 'G':
        cleaner->returned = cleaner->returned || escape_number(escape, 1) <= 1;
        break;
    case 'H':
        cleaner->up = cleaner->left = 0;
        go_to(cleaner, escape);
        break;
    case 'J':
        erase_from_cursor(cleaner);
        break;
    case 'K':
        erase_from_cursor(cleaner);
        if (cleaner->returned || escape_number(escape, 0) != 0)
            start_line_at(cleaner, cleaner->line);
        break;
    default:
        break;
    }
}

static void apply_control_code(struct cleaner *cleaner, struct slice code)
{
    switch (code.data[0]) {
    case '\n':
        line_feed(cleaner);
        break;
    case '\r':
        cleaner->returned = true;
        break;
    case '\b':
        erase_from_cursor(cleaner);
        back_space(cleaner);
        break;
    case '\a':
    case '\016': /* these two switch character sets */
    case '\017':
        break;
    default:
        add_text(cleaner, code);
    }
}

int output_clean(struct buf *out, struct slice bytes, enum output_source source)
{
    struct cleaner cleaner = {.out = out, .source = source, .start = out->len, .home = SIZE_MAX};

    start_line_at(&cleaner, out->len);
    for (size_t len; bytes.len && !out->overflowed; bytes = slice_skip(bytes, len)) {
        bool visible = cleaner.source != OUTPUT_ALTERNATE_SCREEN;

        if ((len = escape_plain_prefix(bytes))) {
            if (visible)
                add_text(&cleaner, slice_head(bytes, len));
        } else if (bytes.data[0] == ESCAPE_BYTE) {
            struct escape escape = escape_scan(bytes);

            len = escape.len;
            if (escape.kind == ESCAPE_CONTROL)
                apply_control_sequence(&cleaner, &escape);
        } else {
            len = escape_control_length(bytes);
            if (visible)
                apply_control_code(&cleaner, slice_head(bytes, len));
        }
    }
    settle_line(&cleaner);
    return out->overflowed ? -ENOBUFS : 0;
}

struct slice output_head(struct slice text, size_t max)
{
    if (text.len <= max)
        return text;

    size_t searched = MIN(max / 4, LINE_SEARCH_MAX);
    const char *newline = memrchr(text.data + max - searched, '\n', searched);
    return newline ? slice_head(text, (size_t)(newline - text.data) + 1)
                   : utf8_trim_end(slice_head(text, max));
}

struct slice output_tail(struct slice text, size_t max)
{
    if (text.len <= max)
        return text;

    const char *newline =
        memchr(text.data + text.len - max - 1, '\n', MIN(max / 4, LINE_SEARCH_MAX));
    return newline ? slice_skip(text, (size_t)(newline - text.data) + 1)
                   : utf8_trim_start(slice_skip(text, text.len - max));
}

void output_mark_gap(struct buf *out, uint64_t omitted)
{
    bool mid_line = out->len && out->data[out->len - 1] != '\n';

    buf_printf(out, "%s[... %" PRIu64 " bytes omitted ...]\n", mid_line ? "\n" : "", omitted);
}

bool output_cut(struct buf *out, struct slice text, size_t max)
{
    if (text.len <= max || max < OUTPUT_MARK_MAX) {
        buf_append(out, output_tail(text, max));
        return text.len > max;
    }

    /* The end of a log says more than its start. */
    size_t room = max - OUTPUT_MARK_MAX;
    struct slice head = output_head(text, room / 3), tail = output_tail(text, room - head.len);
    buf_append(out, head);
    output_mark_gap(out, text.len - head.len - tail.len);
    buf_append(out, tail);
    return true;
}

int output_defuse(struct buf *out, struct slice bytes)
{
    for (size_t len; bytes.len; bytes = slice_skip(bytes, len)) {
        bool harmless = true;

        if (bytes.data[0] == ESCAPE_BYTE) {
            struct escape escape = escape_scan(bytes);

            len = escape.len;
            harmless = escape.kind == ESCAPE_CONTROL && strchr("mKGA", escape.final) &&
                       strspn(escape.parameters.data, "0123456789;:") == escape.parameters.len;
        } else if (!(len = escape_plain_prefix(bytes))) {
            len = escape_control_length(bytes);
            harmless = bytes.data[0] && strchr("\n\r\t\b", bytes.data[0]);
        }
        if (harmless)
            utf8_append_text(out, slice_head(bytes, len));
    }
    return out->overflowed ? -ENOBUFS : 0;
}
