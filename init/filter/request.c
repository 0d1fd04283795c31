#include "init/filter/request.h"

#define HEAD_MAX (64 * KIB)
#define CHUNK_DIGITS_MAX 15
#define TOKEN LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* The headers that decide where a request goes or ends. Each may come once. */
enum {
    HOST,
    CONTENT_LENGTH,
    TRANSFER_ENCODING,
    UPGRADE,
    DECISIVE
};
static const char *const decisive[DECISIVE] = {"Host", "Content-Length", "Transfer-Encoding",
                                               "Upgrade"};

bool plain_request_begins(struct slice bytes, bool in_part)
{
    size_t len = slice_span(bytes, CAPITALS "-");
    struct slice line = SLICE_NONE, rest = bytes;

    if (!len || (len < bytes.len && bytes.data[len] != ' '))
        return false;
    slice_split(&rest, '\n', &line);
    return in_part || slice_contains(line, " HTTP/");
}

/* Appends a line with its end to `text`. *line is without it, and valid until the next append. */
static int read_line(struct stream *client, struct buf *text, struct slice *line)
{
    size_t start = text->len;

    int r = stream_continue_line(client, text);
    if (r < 0)
        return r == -EMSGSIZE ? -EBADMSG : r;
    if (client->ended)
        return -EPIPE;
    if (buf_putc(text, '\n') < 0 || text->len - start < 2 || text->data[text->len - 2] != '\r')
        return -EBADMSG;
    *line = slice_between(buf_slice(text), start, text->len - 2);
    for (size_t i = 0; i < line->len; i++)
        if ((uint8_t)line->data[i] < ' ' && line->data[i] != '\t')
            return -EBADMSG;
    return 0;
}

/* Returns which decisive header it is, DECISIVE for any other, or -EBADMSG. */
static int parse_header(struct slice line, struct slice *value)
{
    struct slice name = slice_head(line, slice_span(line, TOKEN));
    int which = 0;

    line = slice_skip(line, name.len);
    if (!name.len || !slice_eat(&line, ":"))
        return -EBADMSG;
    *value = slice_trim(line);
    while (which < DECISIVE && !slice_is_any_case(name, decisive[which]))
        which++;
    return which;
}

static bool parse_target(struct slice target, struct plain_request *request)
{
    bool is_tls = slice_eat(&target, "https://");

    if (request->is_connect)
        return !is_tls && place_parse(target, &request->place) && request->place.port;
    request->is_absolute = is_tls || slice_eat(&target, "http://");
    if (!request->is_absolute)
        return slice_starts_with(target, "/") || slice_is(target, "*");

    size_t len = slice_span(target, LETTERS_AND_DIGITS "._-:[]");
    if ((len < target.len && target.data[len] != '/' && target.data[len] != '?') ||
        !place_parse(slice_head(target, len), &request->place))
        return false;
    request->place.port = request->place.port ?: is_tls ? HTTPS_PORT : HTTP_PORT;
    return true;
}

static bool parse_first_line(struct slice line, struct plain_request *request, bool *is_old)
{
    struct slice method, target;

    if (slice_contains(line, "\t") || !slice_split(&line, ' ', &method) ||
        !slice_split(&line, ' ', &target) || !method.len ||
        slice_span(method, CAPITALS "-") != method.len)
        return false;
    request->is_connect = slice_is(method, "CONNECT");
    request->target_at = method.len + 1;
    *is_old = slice_is(line, "HTTP/1.0");
    return (*is_old || slice_is(line, "HTTP/1.1")) && parse_target(target, request);
}

static bool take_host(struct slice value, struct plain_request *request)
{
    struct place place;

    if (request->is_connect)
        return true;
    if (!place_parse(value, &place))
        return false;
    if (request->is_absolute)
        return streq(place.host, request->place.host);
    request->place = place;
    return true;
}

static bool take_header(int which, struct slice value, bool is_old, struct plain_request *request)
{
    bool had_body = request->body != BODY_NONE;

    switch (which) {
    case HOST:
        return take_host(value, request);
    case CONTENT_LENGTH:
        request->body = BODY_COUNTED;
        return !had_body && slice_span(value, "0123456789") == value.len &&
               slice_to_int(value, 0, INT64_MAX, &request->body_bytes) == 0;
    case TRANSFER_ENCODING:
        request->body = BODY_FIRST_CHUNK;
        return !had_body && !is_old && slice_is_any_case(value, "chunked");
    default:
        request->wants_websocket = slice_is_any_case(value, "websocket");
        return true;
    }
}

static int read_headers(struct stream *client, bool is_old, struct plain_request *request)
{
    bool seen[DECISIVE] = {0};
    struct slice line, value;
    int r;

    while ((r = read_line(client, &request->head, &line)) == 0 && line.len) {
        int which = parse_header(line, &value);

        if (which == DECISIVE)
            continue;
        if (which < 0 || TAKE_VALUE(seen[which], true) ||
            !take_header(which, value, is_old, request))
            return -EBADMSG;
        if (which == UPGRADE)
            request->upgrade_at = (size_t)(line.data - request->head.data);
    }
    return r;
}

int plain_request_read(struct stream *client, struct plain_request *request)
{
    struct slice line;
    bool is_old;

    plain_request_free(request);
    *request = (struct plain_request){.head = BUF_LIMITED(HEAD_MAX)};
    int r = stream_peek(client, &line);
    if (r < 0 || !line.len || (r = read_line(client, &request->head, &line)) < 0)
        return r;
    if (!parse_first_line(line, request, &is_old))
        return -EBADMSG;
    return read_headers(client, is_old, request) ?: 1;
}

void plain_request_forbid_upgrade(struct plain_request *request)
{
    static const char as_long[] = {'X', '-', 'U', 'n', 's', 'e', 't'};

    if (request->upgrade_at)
        memcpy(request->head.data + request->upgrade_at, as_long, sizeof(as_long));
}

static int read_trailers(struct stream *client, struct buf *framing)
{
    struct slice line, value;
    int r;

    while ((r = read_line(client, framing, &line)) == 0 && line.len)
        if (parse_header(line, &value) != DECISIVE)
            return -EBADMSG;
    return r;
}

static int read_chunk_size(struct stream *client, bool is_first, struct buf *framing,
                           int64_t *bytes)
{
    char digits[CHUNK_DIGITS_MAX + 1];
    struct slice line = SLICE_NONE;

    int r = is_first ? 0 : read_line(client, framing, &line);
    if (r < 0 || line.len || (r = read_line(client, framing, &line)) < 0)
        return r ?: -EBADMSG;
    if (!line.len || slice_span(line, "0123456789abcdefABCDEF") != line.len ||
        !slice_copy(line, digits, sizeof(digits)))
        return -EBADMSG;
    *bytes = strtoll(digits, NULL, 16);
    return 0;
}

int plain_request_next_piece(struct stream *client, struct plain_request *request,
                             struct buf *framing, int64_t *bytes)
{
    buf_clear(framing);
    framing->max = HEAD_MAX;
    if (request->body == BODY_NONE)
        return 0;
    if (request->body == BODY_COUNTED) {
        request->body = BODY_NONE;
        *bytes = request->body_bytes;
        return 1;
    }
    int r = read_chunk_size(client, request->body == BODY_FIRST_CHUNK, framing, bytes);
    if (r < 0)
        return r;
    request->body = *bytes ? BODY_LATER_CHUNK : BODY_NONE;
    return *bytes ? 1 : read_trailers(client, framing) ?: 1;
}
