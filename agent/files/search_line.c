#include "agent/files/search_line.h"

#include "agent/files/reader.h"
#include "lib/base/utf8.h"
#include "lib/io/fiber.h"

#include <ctype.h>

#define TEXT_BYTES_MAX ((size_t)400)
#define TEXT_LEAD_BYTES ((size_t)100)

/* A little more than is shown tells whether the line goes on. */
#define AROUND_BYTES (TEXT_BYTES_MAX + 2 * UTF8_LONGEST)

/* Room for any key that is looked for, and its number. */
#define MEMBER_BYTES_MAX ((size_t)64)

struct fetch {
    struct search_line *line;
    const struct path *file;
    const char *charset;
    bool needs_text;
};

static size_t lead_start(size_t column)
{
    return column - MIN(column, TEXT_LEAD_BYTES);
}

static void add_place(struct search_line *line, size_t column)
{
    size_t count = line->place_count;

    if (count && column < lead_start(line->places[count - 1].column) + TEXT_BYTES_MAX)
        return;
    if (count < SEARCH_PLACES_MAX)
        line->places[line->place_count++].column = column;
    else
        line->unshown++;
}

static bool take_member(struct slice text, const char *key, size_t *value)
{
    if (!slice_eat(&text, key))
        return false;
    for (*value = 0; text.len && isdigit((unsigned char)*text.data); text = slice_skip(text, 1))
        *value = *value * 10 + (size_t)(*text.data - '0');
    return true;
}

/* The numbers follow the text, which may be too long to hold. No string has a key's bare quotes. */
size_t search_line_scan(struct search_line *line, struct slice piece, bool last)
{
    size_t done = last ? piece.len : piece.len - MIN(piece.len, MEMBER_BYTES_MAX), column;
    const char *end = piece.data + done;

    for (const char *at = piece.data; (at = memchr(at, ',', (size_t)(end - at))); at++) {
        struct slice rest = slice_skip(piece, (size_t)(at + 1 - piece.data));

        if (!slice_eat(&rest, "\""))
            continue;
        if (take_member(rest, "start\":", &column))
            add_place(line, column);
        else if (!take_member(rest, "line_number\":", &line->number))
            take_member(rest, "absolute_offset\":", &line->offset);
    }
    return done;
}

/* `piece` is the text from `position` on, where the line itself starts at `start`. */
static void take_text(struct search_line *line, size_t start, size_t position, struct slice piece)
{
    for (size_t i = 0; i < line->place_count; i++) {
        struct buf *around = &line->places[i].around;
        size_t next = start + lead_start(line->places[i].column) + around->len;

        if (next >= position)
            buf_append(around,
                       slice_head(slice_skip(piece, next - position), AROUND_BYTES - around->len));
    }
}

static int read_text(struct search_line *line, struct reader *reader, const char *charset)
{
    const struct search_place *last = &line->places[line->place_count - 1];
    size_t position = 0;
    struct slice piece;
    int r;

    if (charset && !streq(charset, "UTF-8")) {
        r = reader_convert_from(reader, charset, IGNORE_ERROR);
    } else {
        position = line->offset + lead_start(line->places->column);
        r = reader_seek(reader, position, IGNORE_ERROR);
    }
    while (r >= 0 && last->around.len < AROUND_BYTES &&
           (r = reader_next(reader, &piece, IGNORE_ERROR)) > 0) {
        take_text(line, line->offset, position, piece);
        position += piece.len;
    }
    return r;
}

/* Ripgrep's offsets leave out a byte order mark, and file_read's do not. */
static int fetch_from_file(void *argument, UNUSED struct error *err)
{
    const struct fetch *fetch = argument;
    AUTO_READER struct reader reader = READER_CLOSED;

    /* If the file has gone meanwhile, the match is still reported. */
    if (reader_open(&reader, fetch->file, IGNORE_ERROR) < 0)
        return 0;
    const char *marked = charset_of_mark(buf_slice(&reader.pending));
    fetch->line->offset += marked ? strlen(UTF8_BOM) : 0;
    if (fetch->needs_text)
        read_text(fetch->line, &reader, marked ?: fetch->charset);
    return 0;
}

int search_line_fill(struct search_line *line, struct slice text, const struct path *file,
                     const char *charset)
{
    bool matched = line->place_count;

    text.len -= slice_ends_with(text, "\n");
    text.len -= slice_ends_with(text, "\r");
    line->is_long = !text.data || text.len > TEXT_BYTES_MAX;
    if (!line->is_long || !matched) {
        line->place_count = 1;
        line->places->column = 0;
    }
    take_text(line, 0, 0, text);
    if (text.data && !(line->is_long && matched))
        return 0;

    int r = fiber_offload(fetch_from_file, &(struct fetch){line, file, charset, !text.data},
                          IGNORE_ERROR);
    for (size_t i = 0; !text.data && i < line->place_count; i++) {
        struct search_place *place = &line->places[i];
        struct slice around = buf_slice(&place->around);
        size_t end = text_skip_lines(around, MIN(place->column, TEXT_LEAD_BYTES), 1);

        around = slice_head(around, end);
        around.len -= slice_ends_with(around, "\n");
        buf_truncate(&place->around, around.len - slice_ends_with(around, "\r"));
    }
    return r;
}

bool search_line_show(const struct search_line *line, size_t place, struct buf *out)
{
    struct slice text = buf_slice(&line->places[place].around);

    if (lead_start(line->places[place].column)) {
        text = utf8_trim_start(text);
        buf_puts(out, "...");
    }
    bool cut = text.len > TEXT_BYTES_MAX;
    if (cut)
        text = utf8_trim_end(slice_head(text, TEXT_BYTES_MAX));
    bool is_text = utf8_is_text(text);
    text_escape(text, is_text ? TEXT_UTF8 : TEXT_UNKNOWN, out);
    buf_puts(out, cut ? "..." : "");
    return !is_text;
}

void search_line_release(struct search_line *line)
{
    for (size_t i = 0; i < SEARCH_PLACES_MAX; i++)
        buf_free(&line->places[i].around);
}
