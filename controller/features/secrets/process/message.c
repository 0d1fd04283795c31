#include "controller/features/secrets/process/message.h"

#include <ctype.h>

#define TOKEN_CHARACTERS LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~"
#define NO_BODY 1 /* from on_headers_complete */

static struct message *message_of(llhttp_t *parser)
{
    return CONTAINER_OF(parser, struct message, parser);
}

static int on_subject(llhttp_t *parser, const char *at, size_t len)
{
    return buf_append(&message_of(parser)->subject, SLICE(at, len)) < 0 ? HPE_USER : 0;
}

static int on_header_text(llhttp_t *parser, const char *at, size_t len)
{
    struct message *message = message_of(parser);

    return !message->has_head && buf_append(&message->headers, SLICE(at, len)) < 0 ? HPE_USER : 0;
}

static int on_header_text_end(llhttp_t *parser)
{
    return on_header_text(parser, "", 1) ? -1 : 0;
}

static int on_head_end(llhttp_t *parser)
{
    struct message *message = message_of(parser);
    int status = parser->status_code;
    bool has_no_body = message->type == HTTP_RESPONSE &&
                       (message->answers_head || status < HTTP_STATUS_OK ||
                        status == HTTP_STATUS_NO_CONTENT || status == HTTP_STATUS_NOT_MODIFIED);

    message->has_head = true;
    message->method = llhttp_method_name((llhttp_method_t)parser->method);
    message->status = status;
    message->has_no_body = has_no_body;
    message->is_old = parser->http_minor == 0;
    message->is_chunked = parser->flags & F_CHUNKED;
    message->has_length = parser->flags & F_CONTENT_LENGTH;
    message->wants_close =
        message->is_old || parser->flags & F_CONNECTION_CLOSE ||
        (message->type == HTTP_RESPONSE && !has_no_body && llhttp_message_needs_eof(parser));
    message->upgrades = parser->upgrade;
    return parser->http_major != 1 ? -1 : has_no_body ? NO_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    return buf_append(&message_of(parser)->body, SLICE(at, len)) < 0 ? HPE_USER : 0;
}

static int on_end(llhttp_t *parser)
{
    message_of(parser)->is_complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_subject,
    .on_status = on_subject,
    .on_header_field = on_header_text,
    .on_header_field_complete = on_header_text_end,
    .on_header_value = on_header_text,
    .on_header_value_complete = on_header_text_end,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_end,
};

int message_await(struct message *message)
{
    if (message->input.len)
        return 1;
    ssize_t n = fiber_share()
                    ?: stream_read(message->stream, buf_reserve(&message->input, MESSAGE_PIECE_MAX),
                                   MESSAGE_PIECE_MAX);
    if (n <= 0)
        return (int)n;
    buf_commit(&message->input, (size_t)n);
    return 1;
}

static int parse_more(struct message *message, struct error *err)
{
    llhttp_t *parser = &message->parser;
    struct buf *input = &message->input;

    int r = message_await(message);
    if (r < 0)
        return error_sys(err, r, "it was cut short");
    if (r == 0) {
        llhttp_finish(parser);
        return message->is_complete ? 0 : error_set(err, ECONNRESET, "it was cut short");
    }

    llhttp_errno_t outcome = llhttp_execute(parser, input->data, input->len);
    if (message->subject.overflowed || message->headers.overflowed)
        return error_set(err, EMSGSIZE, "its headers are larger than %zu KiB",
                         MESSAGE_HEAD_MAX / KIB);
    if (outcome != HPE_OK && outcome != HPE_PAUSED)
        return error_set(err, EPROTO, "it is not valid HTTP/1.1 (%s)", llhttp_errno_name(outcome));
    buf_consume(input, outcome == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(parser) - input->data)
                                             : input->len);
    return 0;
}

static bool is_one_line(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return false;
    return true;
}

/* Versions of llhttp differ in what they let by, and the next hop must read what this one did. */
static int check_head(const struct message *message, struct error *err)
{
    struct slice name, value, coding = slice_of("chunked");
    size_t codings = message_find_header(message, "Transfer-Encoding", &coding);

    for (struct slice rest = buf_slice(&message->headers);
         message_next_header(&rest, &name, &value);)
        if (!name.len || slice_span(name, TOKEN_CHARACTERS) != name.len || !is_one_line(value))
            return error_set(err, EPROTO, "one of its headers is malformed");
    if (!is_one_line(buf_slice(&message->subject)))
        return error_set(err, EPROTO, "its first line holds a control character");
    if (codings != message->is_chunked || !slice_is_any_case(coding, "chunked"))
        return error_set(err, EPROTO, "it has a Transfer-Encoding other than chunked");
    if (message_find_header(message, "Content-Length", NULL) != message->has_length ||
        (message->has_length && message->is_chunked))
        return error_set(err, EPROTO, "its length is ambiguous");
    return 0;
}

int message_read_head(struct message *message, bool answers_head, struct error *err)
{
    int r = 0;

    buf_clear(&message->subject);
    buf_clear(&message->headers);
    buf_clear(&message->body);
    message->subject.max = message->headers.max = MESSAGE_HEAD_MAX;
    message->has_head = message->is_complete = false;
    message->answers_head = answers_head;
    llhttp_init(&message->parser, message->type, &callbacks);
    while (r == 0 && !message->has_head)
        r = parse_more(message, err);
    return r ?: check_head(message, err);
}

int message_read_more(struct message *message, struct error *err)
{
    buf_clear(&message->body);
    return parse_more(message, err);
}

int message_read_raw(struct message *message)
{
    int r = message_await(message);

    buf_clear(&message->body);
    buf_append(&message->body, buf_slice(&message->input));
    buf_clear(&message->input);
    return r;
}

bool message_next_header(struct slice *rest, struct slice *name, struct slice *value)
{
    if (!slice_split(rest, '\0', name) || !slice_split(rest, '\0', value))
        return false;
    *value = slice_trim(*value);
    return true;
}

size_t message_find_header(const struct message *message, const char *name, struct slice *value)
{
    struct slice each_name, each_value;
    size_t count = 0;

    for (struct slice rest = buf_slice(&message->headers);
         message_next_header(&rest, &each_name, &each_value);) {
        if (!slice_is_any_case(each_name, name))
            continue;
        count++;
        if (value)
            *value = each_value;
    }
    return count;
}

bool message_header_is(struct slice name, const char *const *names)
{
    while (*names && !slice_is_any_case(name, *names))
        names++;
    return *names;
}

void message_put_body(struct buf *out, struct slice piece, bool is_chunked, bool is_last)
{
    if (is_chunked && piece.len)
        buf_printf(out, "%zx\r\n", piece.len);
    buf_append(out, piece);
    if (is_chunked && piece.len)
        buf_puts(out, "\r\n");
    if (is_chunked && is_last)
        buf_puts(out, "0\r\n\r\n");
}

void message_free(struct message *message)
{
    buf_free(&message->subject);
    buf_free(&message->headers);
    buf_free(&message->body);
    buf_free(&message->input);
}
