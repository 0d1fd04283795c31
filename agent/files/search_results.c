#include "agent/files/search_results.h"

#include "agent/files/search_line.h"
#include "lib/base/digest.h"
#include "lib/json/filename.h"

#define MATCH_OVERHEAD_BYTES 30

/* A longer message is read in pieces, and its text is taken from the file. */
#define MESSAGE_BYTES_MAX MIB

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
    AUTO_BUF struct buf shown = {0};

    search->met_other_bytes |= search_line_show(line, place, &shown);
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

    int r = search_line_fill(line, text, &search->file, search->charset);
    if (r == 0)
        (matched ? take_match : take_context)(search, line);
    return r;
}

static int take_message(struct search *search, struct slice message)
{
    struct slice type = json_member(message, "type"), data = json_member(message, "data");
    CLEANUP(search_line_release) struct search_line line = {0};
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
    CLEANUP(search_line_release) struct search_line line = {0};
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
