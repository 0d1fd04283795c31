#include "agent/files/search_results.h"

#include "agent/files/reader.h"
#include "lib/base/utf8.h"
#include "lib/json/filename.h"

#include <ctype.h>

#define MATCH_OVERHEAD_BYTES 30

/* A longer message is read in pieces, and its text is taken from the file. */
#define MESSAGE_BYTES_MAX MIB

#define TEXT_BYTES_MAX ((size_t)400)
#define TEXT_LEAD_BYTES ((size_t)100)

/* A little more than is shown tells whether the line goes on. */
#define AROUND_BYTES (TEXT_BYTES_MAX + 2 * UTF8_LONGEST)

/* Room for any key that is looked for, and its number. */
#define MEMBER_BYTES_MAX ((size_t)64)

/* Of a long line's matches. Any more are only counted. */
#define SEARCH_PLACES_MAX 5

struct search_place {
    size_t column;     /* in bytes */
    struct buf around; /* the line from a little before that */
};

/* One line that ripgrep reports, however long, and the short parts of it that are shown. */
struct search_line {
    size_t number;
    size_t offset; /* as file_read counts; set only if it is long */
    bool is_long, lacks_text;
    const struct search *search;
    struct search_place places[SEARCH_PLACES_MAX];
    size_t place_count, unshown;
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

/*
 * Notes the numbers in a piece of a message, and returns how many bytes it is done with. They
 * follow the text, which may be too long to hold. No string has a key's bare quotes.
 */
static size_t search_line_scan(struct search_line *line, struct slice piece, bool last)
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
    struct search_line *line = argument;
    AUTO_READER struct reader reader = READER_CLOSED;

    /* If the file has gone meanwhile, the match is still reported. */
    if (reader_open(&reader, &line->search->file, IGNORE_ERROR) < 0)
        return 0;
    const char *marked = charset_of_mark(buf_slice(&reader.pending));
    line->offset += marked ? strlen(UTF8_BOM) : 0;
    if (line->lacks_text)
        read_text(line, &reader, marked ?: line->search->charset);
    return 0;
}

/* Fills in the places from the line's text or, if that is SLICE_NONE, from the file. May wait. */
static int fill_places(struct search_line *line, struct slice text)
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

    line->lacks_text = !text.data;
    int r = fiber_offload(fetch_from_file, line, IGNORE_ERROR);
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

static void search_line_release(struct search_line *line)
{
    for (size_t i = 0; i < SEARCH_PLACES_MAX; i++)
        buf_free(&line->places[i].around);
}

void search_release(struct search *search)
{
    cJSON_Delete(search->binaries);
    cJSON_Delete(search->before);
}

/* Ripgrep gives what is not UTF-8 as base64. */
static void append_data(struct buf *out, struct slice data)
{
    AUTO_BUF struct buf encoded = {0};

    if (json_unquote(&encoded, json_member(data, "bytes")) == 0)
        base64_decode_append(out, buf_slice(&encoded));
    else
        json_unquote(out, json_member(data, "text"));
}

static void take_begin(struct search *search, struct slice data)
{
    AUTO_BUF struct buf name = {0}, spelled = {0};

    append_data(&name, json_member(data, "path"));
    filename_escape(&spelled, buf_slice(&name));

    struct slice inside = buf_slice(&name);
    search->file_wanted = !slice_eat(&inside, "./") || pattern_glob_matches(search->glob, inside);
    search->last = NULL;
    cJSON_Delete(TAKE_PTR(search->before));
    if (path_parse(buf_string(&spelled), search->root, &search->file, IGNORE_ERROR) < 0)
        search->cut = "a match is in a file whose path is too long; leave it out with glob";
}

/* In a folder's files, ripgrep stops at a NUL. One that is named is searched to its end. */
static void take_end(struct search *search, struct slice data)
{
    if (!search->last || json_kind(json_member(data, "binary_offset")) != JSON_NUMBER ||
        streq(search->file.real, search->root->real))
        return;
    search->binaries = search->binaries ?: cJSON_CreateArray();
    json_append_string(search->binaries, search->file.shown);
}

static cJSON *excerpt(struct search *search, const struct search_line *line, size_t place)
{
    struct slice text = buf_slice(&line->places[place].around);
    AUTO_BUF struct buf shown = {0};

    if (lead_start(line->places[place].column)) {
        text = utf8_trim_start(text);
        buf_puts(&shown, "...");
    }
    bool cut = text.len > TEXT_BYTES_MAX;
    if (cut)
        text = utf8_trim_end(slice_head(text, TEXT_BYTES_MAX));
    bool is_text = utf8_is_text(text);
    text_escape(text, is_text ? TEXT_UTF8 : TEXT_UNKNOWN, &shown);
    buf_puts(&shown, cut ? "..." : "");
    search->met_other_bytes |= !is_text;
    search->bytes_left -= (int64_t)shown.len;
    return json_text(buf_slice(&shown));
}

static void take_match(struct search *search, const struct search_line *line)
{
    for (size_t i = 0; i < line->place_count; i++) {
        if (search->results_left-- <= 0 || search->bytes_left <= 0) {
            search->cut = "narrow the query, path or glob, or pass a larger max_results";
            return;
        }
        cJSON *match = search->last = json_append_object(search->matches);
        search->bytes_left -= (int64_t)strlen(search->file.shown) + MATCH_OVERHEAD_BYTES;
        json_set_string(match, "path", search->file.shown);
        json_set_int(match, "line", (int64_t)line->number);
        if (line->is_long)
            json_set_int(match, "offset", (int64_t)(line->offset + line->places[i].column));
        json_set(match, "text", excerpt(search, line, i));
        if (search->before)
            json_set(match, "before", TAKE_PTR(search->before));
    }
    if (line->unshown)
        json_set_int(search->last, "moreInLine", (int64_t)line->unshown);
}

static void take_context(struct search *search, const struct search_line *line)
{
    int64_t distance = (int64_t)line->number - json_get_int(search->last, "line", 0);
    cJSON *lines;

    if (search->last && distance <= search->context)
        lines = json_get(search->last, "after") ?: cJSON_AddArrayToObject(search->last, "after");
    else
        lines = search->before = search->before ?: cJSON_CreateArray();
    cJSON_AddItemToArray(lines, excerpt(search, line, 0));
}

static int take_line(struct search *search, struct search_line *line, struct slice text,
                     bool matched)
{
    if (!search->file_wanted)
        return 0;

    int r = fill_places(line, text);
    if (r == 0)
        (matched ? take_match : take_context)(search, line);
    return r;
}

static int take_message(struct search *search, struct slice message)
{
    struct slice type = json_member(message, "type"), data = json_member(message, "data");
    CLEANUP(search_line_release) struct search_line line = {.search = search};
    AUTO_BUF struct buf text = {0};

    search->began = true;
    if (json_string_is(type, "begin"))
        take_begin(search, data);
    if (json_string_is(type, "end"))
        take_end(search, data);
    if (!json_string_is(type, "match") && !json_string_is(type, "context"))
        return 0;
    search_line_scan(&line, message, true);
    append_data(&text, json_member(data, "lines"));
    return take_line(search, &line, buf_slice(&text), json_string_is(type, "match"));
}

/* `piece` holds the start of the message. */
static int take_long_message(struct search *search, struct stream *output, struct buf *piece)
{
    bool matched = slice_starts_with(buf_slice(piece), "{\"type\":\"match\"");
    CLEANUP(search_line_release) struct search_line line = {.search = search};
    AUTO_BUF struct buf unscanned = {0};
    int r = -EMSGSIZE;

    for (;;) {
        buf_append(&unscanned, buf_slice(piece));
        buf_consume(&unscanned, search_line_scan(&line, buf_slice(&unscanned), r >= 0));
        if (r >= 0)
            return take_line(search, &line, SLICE_NONE, matched);
        r = fiber_share() ?: stream_read_line(output, piece);
        if (r < 0 && r != -EMSGSIZE)
            return r;
    }
}

int search_read(struct search *search, struct stream *output)
{
    AUTO_BUF struct buf message = BUF_LIMITED(MESSAGE_BYTES_MAX);
    int r = 0;

    while (!search->cut && (r = fiber_share() ?: stream_read_line(output, &message)) != 0) {
        if (r == -EMSGSIZE)
            r = take_long_message(search, output, &message);
        else if (r > 0)
            r = take_message(search, buf_slice(&message));
        if (r < 0)
            return r;
    }
    return 0;
}
